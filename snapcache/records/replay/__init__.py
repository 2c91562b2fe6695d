"""Makes a record's changes, and prints its log. May import the rest of `records`."""
