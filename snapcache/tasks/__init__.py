"""Keys, records, matching and replay."""
