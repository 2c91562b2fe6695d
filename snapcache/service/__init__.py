"""`snapcache serve`, the server of a team cache. May import `team` and below."""
