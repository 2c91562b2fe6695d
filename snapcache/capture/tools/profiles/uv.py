"""uv. It builds a local project again only if the time of its pyproject.toml has moved."""

from collections.abc import Mapping

from snapcache.capture.tools.profile import (
    ANYWHERE,
    PYTHON,
    TEMPORARY,
    Cache,
    Installer,
    Profile,
    TimedCache,
    user_cache,
)

# The ctimes that a project was installed at. With others uv installs it again, which is seen.
_BUILT_AT = Cache(ANYWHERE, ("uv_cache.json",))
_REMEDY = "give uv --reinstall, or use `uv run --no-sync`"


def _is_local_wheel(entry: bytes) -> bool:
    return bool(local_build_of(entry)) and not entry.endswith(b".lock")


def _copies(workspace: bytes, environment: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """Nothing can be linked into a mount, and uv would warn of that."""
    return {} if b"UV_LINK_MODE" in environment else {b"UV_LINK_MODE": b"copy"}


def local_build_of(path: bytes) -> bytes:
    """The local project's entry that a path in uv's cache belongs to; empty if there is none."""
    cache, bucket, rest = path.partition(b"/sdists-v")
    names = rest.split(b"/")
    is_local = len(names) > 3 and names[1] in (b"path", b"editable")
    return cache + bucket + b"/".join(names[:3]) if is_local else b""


INSTALLER = Installer(
    "uv",
    PYTHON,
    (b"uv.lock",),
    lambda _: "uv sync --locked",
    (b".venv",),
    (Cache(("$UV_CACHE_DIR", *user_cache("uv"))),),
    times=(r'"secs_since_epoch":\d+,"nanos_since_epoch":\d+', r"/uv_cache\.json,sha256=.+"),
    variables_for=_copies,
)

PROFILES = (
    Profile(
        "uv uvx",
        caches=(
            Cache(("$UV_CACHE_DIR", *user_cache("uv"))),
            Cache(TEMPORARY, ("uv-*.lock",)),
            _BUILT_AT,
        ),
        timed_caches=(TimedCache(b"/sdists-v", is_unchecked=_is_local_wheel, remedy=_REMEDY),),
    ),
)
