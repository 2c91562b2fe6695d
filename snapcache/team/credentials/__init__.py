"""Log-ins to the clouds' buckets: see docs/credentials.md. May import `team`'s plain modules."""
