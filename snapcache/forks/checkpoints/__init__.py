"""Saves a sandbox's files and puts them back, by what has changed. May import what `forks` may."""
