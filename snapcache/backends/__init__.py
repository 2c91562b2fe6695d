"""The view of the workspace in which a command runs. May import `process`, `writing` and below."""
