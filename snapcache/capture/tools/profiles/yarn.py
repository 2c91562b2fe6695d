"""Yarn 1 and Berry."""

from snapcache.capture.tools.profile import ALWAYS, NODE, TEMPORARY, Cache, Profile, user_cache

# Yarn 1 leaves a folder of two launchers behind for each script.
_LITTER = Cache(TEMPORARY, ("yarn--*", ".yarn-cache*"), ALWAYS)

PROFILES = (
    Profile(
        "yarn yarnpkg",
        NODE,
        caches=(_LITTER, Cache(("$YARN_CACHE_FOLDER", *user_cache("yarn")))),
        ci_detectors=(b"/yarn.js\0", b"/yarn/lib/cli.js\0", b"/.yarn/releases/"),
    ),
)
