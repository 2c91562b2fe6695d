"""Runs wasm, fenced and deterministic. See `calls` and `programs`.

Nothing is imported here, so that a hit can read `limits` and `errors` without loading wasmtime.
"""
