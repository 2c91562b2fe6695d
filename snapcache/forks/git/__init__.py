"""A fork's own HEAD, index and refs, and their way back. May import what `forks` may."""
