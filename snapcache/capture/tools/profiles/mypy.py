"""mypy, which hashes a source only if its size or its time in seconds has changed."""

from snapcache.capture.tools.profile import ANYWHERE, PYTHON, Cache, Profile, TimedCache
from snapcache.capture.tools.profiles.python import TOOLS

PROFILES = (
    Profile(
        "mypy",
        PYTHON,
        caches=(Cache(ANYWHERE, (".mypy_cache",), TOOLS),),
        timed_caches=(TimedCache(b"/.mypy_cache/", (b".py", b".pyi"), 10**9),),
    ),
)
