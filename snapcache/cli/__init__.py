"""Parses the command line, and prints. May import any other folder."""
