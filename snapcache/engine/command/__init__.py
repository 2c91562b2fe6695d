"""The kind of task that `run` caches: a traced command. May import what `engine` may."""
