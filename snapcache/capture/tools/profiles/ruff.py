"""ruff, which trusts a result while the time and the mode of its file are the same."""

from snapcache.capture.tools.profile import ANYWHERE, Cache, Profile, TimedCache

PROFILES = (
    Profile(
        "ruff",
        caches=(Cache(ANYWHERE, (".ruff_cache",)),),
        timed_caches=(TimedCache(b"/.ruff_cache/", (b".py", b".pyi", b".ipynb")),),
    ),
)
