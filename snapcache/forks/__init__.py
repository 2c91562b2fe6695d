"""Forks: private, warm workspaces over a cached setup; named forks; named snapshots."""
