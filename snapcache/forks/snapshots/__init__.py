"""Named snapshots of any folder. May import what `forks` may."""
