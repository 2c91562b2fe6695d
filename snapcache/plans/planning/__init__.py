"""From flags and settings to a plan. A hit never loads it. May import what `plans` may."""
