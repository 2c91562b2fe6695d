"""ruff, which trusts a result while the time and the mode of its file are the same."""

from snapcache.capture.tools.profile import ALWAYS, ANYWHERE, Cache, Profile, TimedCache
from snapcache.capture.tools.profiles.python import TOOLS

PROFILES = (
    Profile(
        "ruff",
        caches=(Cache(ANYWHERE, (".ruff_cache",), TOOLS),),
        passes_caches=ALWAYS,
        timed_caches=(TimedCache(b"/.ruff_cache/", (b".py", b".pyi", b".ipynb")),),
    ),
)
