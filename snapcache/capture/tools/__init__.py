"""All that we know of particular tools. May import `records` and below."""
