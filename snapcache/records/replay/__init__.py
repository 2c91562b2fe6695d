"""Makes a record's changes, and prints its log. May import what `records` may."""
