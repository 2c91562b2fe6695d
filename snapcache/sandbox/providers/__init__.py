"""Where a sandbox keeps its files and runs commands. May import `helper`, and `plans` down."""
