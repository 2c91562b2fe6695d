"""Flags, as the command line and the API both take them. May import `operations` and below."""
