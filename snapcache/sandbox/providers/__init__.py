"""Where a sandbox keeps its files and runs commands. May import what `sandbox` may."""
