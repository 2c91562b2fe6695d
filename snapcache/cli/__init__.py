"""Parses the command line, and prints. May import `flags` and below."""
