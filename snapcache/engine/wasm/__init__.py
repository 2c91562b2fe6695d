"""The kind of task that `wasm` caches. May import what `engine` may."""
