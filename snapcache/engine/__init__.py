"""The one pipeline, and the kinds of task that it serves. May import `capture` and below."""
