"""WASI preview 1 over a file system in memory. May import what `wasm` may."""
