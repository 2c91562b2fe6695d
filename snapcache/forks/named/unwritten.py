"""The forks that hold what a command could not write back. `backends.unwritten` makes them."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress

from snapcache.backends.unwritten import unwritten_names
from snapcache.errors import SnapcacheError
from snapcache.forks.named.fork import NamedFork
from snapcache.forks.named.home import list_forks
from snapcache.places import Places
from snapcache_store import locks
from snapcache_store.errors import StoreError


def remove_or_mention(places: Places, workspace: bytes, warn: Callable[[str], None]) -> None:
    """Removes those whose changes the workspace has by now, and tells of the others."""
    names = unwritten_names(places.named_forks)
    for listed in list_forks(places) if names else ():
        name = listed["name"]
        if name not in names or listed["workspace"] != workspace:
            continue
        with suppress(SnapcacheError, StoreError, OSError):
            if _is_in_use(places.named_forks + b"/" + name.encode()):
                continue
            with NamedFork(places, name) as fork:
                if not fork.is_unwritten:
                    continue
                if fork.has_anything_to_apply():
                    warn(
                        f"fork `{name}` holds changes that an earlier command could not write; "
                        f"see `snapcache forks diff {name}`, then `forks apply` or `forks rm` it"
                    )
                else:
                    fork.remove()


def _is_in_use(home: bytes) -> bool:
    lock = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return not locks.try_acquire(lock, exclusive=True)
    finally:
        os.close(lock)
