"""Private, warm views of a workspace, and the way back. May import `settings` and below."""
