"""ESLint. With --cache it trusts a result while the time and size of its file are the same."""

from snapcache.capture.tools.profile import NODE, Profile, TimedCache

_RESULTS = TimedCache(
    b"/.eslintcache\0", (b".js", b".jsx", b".mjs", b".cjs", b".ts", b".tsx"), 10**6
)

PROFILES = (Profile("eslint", NODE, timed_caches=(_RESULTS,)),)
