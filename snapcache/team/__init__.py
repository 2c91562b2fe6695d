"""The team cache's client: see docs/team.md. May import `settings` and below."""
