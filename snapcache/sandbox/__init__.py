"""The Python API. Its public names are those that `snapcache` itself lists."""
