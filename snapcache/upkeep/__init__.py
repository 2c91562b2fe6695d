"""Looks after the stores: limits, checks, statistics, export and import."""
