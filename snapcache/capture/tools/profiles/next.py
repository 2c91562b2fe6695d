"""Next.js, which empties its output folder first, but for webpack's cache."""

from snapcache.capture.tools.profile import ANYWHERE, NODE, Cache, Profile

# Each build rewrites these. The packs that they point into hold the modules, and stay inputs.
_INDEXES = [f"{part}-production/index.pack*" for part in ("client", "server", "edge-server")]

PROFILES = (Profile("next", NODE, caches=(Cache(ANYWHERE, _INDEXES),), cleans="build.*"),)
