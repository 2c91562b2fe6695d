"""Runs a command in a copy of the workspace. May import what `backends` may."""
