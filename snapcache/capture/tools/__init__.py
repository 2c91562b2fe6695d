"""All that we know of particular tools. May import what `capture` may."""
