"""Starts a command, and minds its streams and signals. May import `tracing` and `host`."""
