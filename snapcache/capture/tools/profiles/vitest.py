"""Vitest, whose durations of earlier tests only order the next ones."""

from snapcache.capture.tools.profile import ALWAYS, ANYWHERE, NODE, Cache, Profile

_DURATIONS = Cache(ANYWHERE, ("node_modules/.vite/vitest",))

PROFILES = (
    Profile("vitest", NODE, caches=(_DURATIONS,), reports=ALWAYS, ci_detectors=(b"/vitest/dist/",)),
)
