"""ccache, which hashes a source and its headers before it uses an entry."""

from snapcache.capture.tools.profile import Cache, Profile, user_cache
from snapcache.capture.tools.profiles.cc import DRIVERS, STAGES

_CACHE = Cache(("$CCACHE_DIR", *user_cache("ccache")), owners=f"ccache {DRIVERS} {STAGES}")

PROFILES = (Profile("ccache", caches=(_CACHE,)),)
