"""The routes that each tool's client speaks to. May import what `service` may."""
