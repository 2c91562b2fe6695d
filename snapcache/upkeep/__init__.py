"""Limits, checks, statistics, export and import. May import `forks`, `team` and below."""
