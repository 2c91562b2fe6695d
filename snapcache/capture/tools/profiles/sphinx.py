"""Sphinx, which reads a page again only if it is newer than its last reading."""

from snapcache.capture.tools.profile import PYTHON, Profile, TimedCache

_READINGS = TimedCache(b"/environment.pickle\0", (b".rst", b".md", b".py"))

PROFILES = (Profile("sphinx-build sphinx", PYTHON, timed_caches=(_READINGS,)),)
