"""Runs wasm modules, fenced and deterministic. May import `host`."""
