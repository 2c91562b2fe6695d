"""webpack. Its cache on disk trusts packages by their versions, so that stays an input."""

from snapcache.capture.tools.profile import NODE, Profile, TimedCache

_PACKS = TimedCache(b"/index.pack", (b".js", b".jsx", b".mjs", b".ts", b".tsx", b".css"), 10**6)

PROFILES = (Profile("webpack webpack-cli", NODE, timed_caches=(_PACKS,)),)
