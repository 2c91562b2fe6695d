"""The work of commands such as `why`, `push` and `verify`. May import `plans` and below."""
