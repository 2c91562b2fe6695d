"""Hands a command's subtasks to worker processes. May import the rest of `process`, and below."""
