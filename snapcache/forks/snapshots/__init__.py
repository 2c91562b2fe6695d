"""Named snapshots of any folder. May import `backends` and below."""
