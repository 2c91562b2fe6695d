"""One file a command, which only parses and prints. May import what `cli` may."""
