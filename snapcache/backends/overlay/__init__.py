"""Runs a command in an overlay over the workspace. May import what `backends` may."""
