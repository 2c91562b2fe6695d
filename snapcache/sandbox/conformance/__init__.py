"""The checks that every provider must pass. May import the rest of `sandbox`."""
