"""The kind of task that `wasm` caches. May import `capture` and below."""
