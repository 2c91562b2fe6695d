"""Compares what the cache gives with the plain command. May import `forks` and below."""
