"""Forks whose writes last. May import `setup`, `snapshots`, `engine` and below."""
