"""Runs shell lines over a storage, with no process. May import what `sandbox` may."""
