"""Sandboxes on other machines, each run by one agent there. May import what `sandbox` may."""
