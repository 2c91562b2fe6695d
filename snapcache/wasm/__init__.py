"""Runs wasm, fenced and deterministic. See `calls` and `programs`. A hit loads none of it."""
