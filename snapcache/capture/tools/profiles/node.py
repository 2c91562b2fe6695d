"""Node, whose compiled code is found by a hash of its source."""

from snapcache.capture.tools.profile import NODE, TEMPORARY, Cache, Profile

_COMPILED = Cache(TEMPORARY, ("node-compile-cache", "v8-compile-cache-*"))

PROFILES = (
    Profile("node nodejs", NODE, caches=(_COMPILED,), ci_detectors=(b"/ci-info/", b"/std-env/")),
)
