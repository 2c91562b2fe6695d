"""Keys and records: storing, matching and explaining them. May import `backends` and below."""
