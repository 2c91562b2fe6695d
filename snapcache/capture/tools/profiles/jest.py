"""Jest. It finds transforms by content, and its map of modules by time and size."""

from snapcache.capture.tools.profile import ALWAYS, NODE, TEMPORARY, Cache, Profile, TimedCache

PROFILES = (
    Profile(
        "jest",
        NODE,
        caches=(Cache(TEMPORARY, ("jest_*", "jest")),),
        timed_caches=(TimedCache(b"/haste-map-", (b".js", b".jsx", b".ts", b".tsx"), 10**6),),
        reports=ALWAYS,
    ),
)
