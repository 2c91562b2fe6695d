"""Vite, which bundles its settings into a file that it removes again."""

from snapcache.capture.tools.profile import ANYWHERE, NODE, Cache, Profile

_SCRATCH = Cache(ANYWHERE, ("node_modules/.vite-temp",))

PROFILES = (Profile("vite", NODE, caches=(_SCRATCH,), overwrites="build.*"),)
