"""Forks whose writes last. May import what `forks` may."""
