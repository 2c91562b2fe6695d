"""Limits, checks, statistics, export and import of stores. May import `forks` and below."""
