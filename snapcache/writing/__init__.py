"""The one way in which a user's folder is written. May import `host` and below."""
