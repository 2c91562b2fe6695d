"""The team cache's client. Its layout is in docs/team.md."""
