"""The Python API, whose names `snapcache` exports. May import `flags` and below."""
