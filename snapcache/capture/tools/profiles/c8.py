"""c8 and nyc, which empty their folders first. nyc finds instrumented code by its content."""

from snapcache.capture.tools.profile import ANYWHERE, NODE, Cache, Profile

_CLEANS = r"(?!(.* )?(report|check-coverage|merge|instrument|--no-clean|--clean.false)( |$)).*"

PROFILES = (
    Profile("c8", NODE, cleans=_CLEANS),
    Profile(
        "nyc",
        NODE,
        caches=(Cache(ANYWHERE, ("node_modules/.cache/nyc",)),),
        cleans=_CLEANS,
    ),
)
