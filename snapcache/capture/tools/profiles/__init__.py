"""One file a tool, each found by its presence here. May import what `capture` may."""
