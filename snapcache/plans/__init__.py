"""Carries out a parsed `run`, `fork` or `wasm`. May import `verify`, `upkeep` and below."""
