"""The Python API, whose names `snapcache` exports. May import `plans` and below."""
