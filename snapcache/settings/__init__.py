"""What the user's files, variables and flags say. May import `engine` and below."""
