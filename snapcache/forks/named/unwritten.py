"""The forks that hold what a command could not write back. `backends.unwritten` makes them."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress

from snapcache.backends.unwritten import unwritten_names
from snapcache.errors import SnapcacheError
from snapcache.forks.git.pins import BEGUN
from snapcache.forks.named.fork import NamedFork
from snapcache.forks.named.home import list_forks
from snapcache.places import Places
from snapcache_store import locks
from snapcache_store.errors import StoreError


def finish_begun(places: Places, workspace: bytes, warn: Callable[[str], None]) -> None:
    """Applies those whose commits have arrived. No command may find these without their files."""
    for name in _idle_names(places, workspace):
        if os.path.exists(b"%s/%s/git%s" % (places.named_forks, name.encode(), BEGUN)):
            with NamedFork(places, name) as fork:
                if fork.is_unwritten:
                    warn(f"fork `{name}` is applied first, as its commits have arrived already")
                    fork.apply(warn)
                    for note in fork.git.notes:
                        warn(note)


def remove_or_mention(places: Places, workspace: bytes, warn: Callable[[str], None]) -> None:
    """Removes those whose changes the workspace has by now, and tells of the others."""
    for name in _idle_names(places, workspace):
        with suppress(SnapcacheError, StoreError, OSError), NamedFork(places, name) as fork:
            if not fork.is_unwritten:
                continue
            if fork.has_anything_to_apply():
                warn(
                    f"fork `{name}` holds changes that an earlier command could not write; "
                    f"see `snapcache forks diff {name}`, then `forks apply` or `forks rm` it"
                )
            else:
                fork.remove()


def _idle_names(places: Places, workspace: bytes) -> list[str]:
    names, idle = unwritten_names(places.named_forks), []
    for listed in list_forks(places) if names else ():
        if listed["name"] in names and listed["workspace"] == workspace:
            with suppress(OSError):
                if not _is_in_use(places.named_forks + b"/" + listed["name"].encode()):
                    idle.append(listed["name"])
    return idle


def _is_in_use(home: bytes) -> bool:
    lock = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return not locks.try_acquire(lock, exclusive=True)
    finally:
        os.close(lock)
