"""The checks that every provider must pass. May import what `sandbox` may."""
