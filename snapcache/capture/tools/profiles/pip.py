"""pip."""

from snapcache.capture.tools.profile import PYTHON, Cache, Profile, user_cache

PROFILES = (Profile("pip", PYTHON, caches=(Cache(("$PIP_CACHE_DIR", *user_cache("pip"))),)),)
