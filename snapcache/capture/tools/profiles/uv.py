"""uv. It builds a local project again only if the time of its pyproject.toml has moved."""

from snapcache.capture.tools.profile import (
    ANYWHERE,
    TEMPORARY,
    Cache,
    Profile,
    TimedCache,
    user_cache,
)

# The ctimes that a project was installed at. With others uv installs it again, which is seen.
_BUILT_AT = Cache(ANYWHERE, ("uv_cache.json",))


def _is_local_wheel(entry: bytes) -> bool:
    return b"/path/" in entry


PROFILES = (
    Profile(
        "uv uvx",
        caches=(
            Cache(("$UV_CACHE_DIR", *user_cache("uv"))),
            Cache(TEMPORARY, ("uv-*.lock",)),
            _BUILT_AT,
        ),
        timed_caches=(
            TimedCache(b"/sdists-v", is_unchecked=_is_local_wheel, remedy="give uv --reinstall"),
        ),
    ),
)
