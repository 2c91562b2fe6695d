"""Go. Its cache finds objects by the content of their sources, but test results by times."""

from snapcache.capture.tools.profile import Cache, Profile, TimedCache, user_cache

_LONGEST_LAST_LINE = 1024


def _is_test_result(entry: bytes) -> bool:
    """Go checks only the files that the test's own process opened, and those by time and size."""
    with open(entry, "rb") as file:
        file.seek(max(file.seek(0, 2) - _LONGEST_LAST_LINE, 0))
        return file.read().rstrip(b"\n").rpartition(b"\n")[2].startswith(b"ok  \t")


PROFILES = (
    Profile(
        "go asm cgo compile link vet buildid cover pack",
        caches=(
            Cache(("$GOCACHE", *user_cache("go-build"))),
            Cache(("$XDG_CONFIG_HOME", "~/.config"), ("go/telemetry",)),
        ),
        timed_caches=(
            TimedCache(b"-d\0", is_unchecked=_is_test_result, remedy="give `go test` -count=1"),
        ),
    ),
)
