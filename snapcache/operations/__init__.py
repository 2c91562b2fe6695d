"""The work of commands that run no task, such as `why`. May import `plans` and below."""
