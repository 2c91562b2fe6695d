"""Python, which trusts bytecode if it has the size of its source, and its time in seconds."""

from snapcache.capture.tools.profile import ALWAYS, ANYWHERE, PYTHON, Cache, Profile, TimedCache

# They pass over each other's caches, so a listing that they make is the same with and without.
TOOLS = "python pypy ruff"


def _fits(head: bytes, mtime_ns: int, size: int) -> bool:
    """PEP 552: a magic number, no flags, the time and the size."""
    stamp = (mtime_ns // 10**9 & 0xFFFFFFFF) << 32 | (size & 0xFFFFFFFF) << 64
    return head[4:16] == stamp.to_bytes(12, "little")


PROFILES = (
    Profile(
        "python pypy",
        caches=(Cache(ANYWHERE, ("__pycache__",), TOOLS), Cache(("$PYTHONPYCACHEPREFIX",))),
        timed_caches=(TimedCache(b".pyc\0", (b".py",), fits=_fits),),
    ),
    Profile("compileall py_compile", PYTHON, writes_caches=ALWAYS),
)
