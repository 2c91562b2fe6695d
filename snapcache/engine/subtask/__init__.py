"""The kind of task that is one program within a command. May import `capture` and below."""
