"""snapcache's own lines, on stderr."""

from __future__ import annotations

from snapcache.wording import own_line
from snapcache_store.files import write_all


def warn(text: str) -> None:
    say(f"warning: {text}")


def say(text: str) -> None:
    try:
        write_all(2, own_line(text))
    except OSError:
        pass  # a closed stderr is no reason to fail
