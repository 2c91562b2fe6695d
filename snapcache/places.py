"""Where snapcache keeps things."""

from __future__ import annotations

import os

from snapcache_store.errors import NewerFormatError
from snapcache_store.store import Store, check_format, version_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# With less than this free, a disk counts as full.
LITTLE_ROOM = 64 << 20


class Places:
    """`cache` holds what can be recomputed; `data` holds named snapshots and named forks."""

    __slots__ = ("_left_open", "cache", "data", "is_cache_full", "roots")

    def __init__(self, environment: Mapping[bytes, bytes]) -> None:
        home = environment.get(b"HOME") or os.path.expanduser(b"~")
        if chosen := environment.get(b"SNAPCACHE_DIR"):
            root = os.path.realpath(home + chosen[1:] if chosen.startswith(b"~/") else chosen)
            self.cache, self.data = root + b"/cache", root + b"/data"
            self.roots: tuple[bytes, ...] = (root,)
        else:
            self.cache = _xdg(environment.get(b"XDG_CACHE_HOME"), home + b"/.cache")
            self.data = _xdg(environment.get(b"XDG_DATA_HOME"), home + b"/.local/share")
            self.roots = (self.cache, self.data)
        self._left_open: Store | None = None
        # Set it when the cache's disk has had no room, and scratch folders will go elsewhere.
        self.is_cache_full = False

    def with_cache_at(self, path: bytes) -> Places:
        """The same places, with another path to the cache."""
        other = Places({b"HOME": b"/"})
        other.cache, other.data, other.roots = path, self.data, self.roots
        return other

    def open_cache(self) -> Store:
        store, self._left_open = self._left_open, None
        return store or Store(self.cache)

    def leave_open(self, cache: Store) -> None:
        """Hand it to the next `open_cache`, which must come soon: collection waits for it."""
        self._left_open = cache
        os.register_at_fork(before=self.close_left_open)

    def close_left_open(self) -> None:
        if self._left_open:
            self.open_cache().close()

    def open_data(self) -> Store:
        return Store(self.data, durable=True)

    @property
    def scratch(self) -> bytes:
        """Holds one folder for each running command that needs one. See `backends.scratch`."""
        return _within(self.cache) + b"/scratch"

    def scratch_parents(self, temporary: bytes) -> tuple[bytes, ...]:
        """Where to make a scratch folder, best first. `temporary` is the user's TMPDIR."""
        parents = (self.scratch, temporary, b"/tmp")
        if self.is_cache_full or free_bytes(self.cache) < LITTLE_ROOM:
            return tuple(sorted(parents, key=lambda parent: -(free_bytes(parent) >> 20)))
        return parents

    @property
    def layers(self) -> bytes:
        """Holds unpacked snapshots, each named by its tree's digest in hex."""
        return _within(self.cache) + b"/layers"

    @property
    def compiled(self) -> bytes:
        """Holds compiled wasm, one file for each module."""
        return _within(self.cache) + b"/compiled"

    @property
    def journal(self) -> bytes:
        return _within(self.cache) + b"/journal"

    @property
    def named_forks(self) -> bytes:
        return _within(self.data) + b"/forks"

    @property
    def writes(self) -> bytes:
        """Holds the journal of each write to a user's folder. See `writing.journal`."""
        return _within(self.data) + b"/writes"


def free_bytes(path: bytes) -> int:
    """On the disk that a path is, or would be made, on."""
    while True:
        try:
            disk = os.statvfs(path)
        except OSError:
            if (path := os.path.dirname(path)) in (b"", b"/"):
                return 0
        else:
            # A file system with no limit states no blocks.
            return disk.f_bavail * disk.f_frsize if disk.f_blocks else LITTLE_ROOM


def _within(root: bytes) -> bytes:
    """A newer store is left as it is: in its place comes a path where nothing can be made."""
    try:
        check_format(root)
    except NewerFormatError:
        return os.fsencode(os.devnull)
    except OSError:
        pass  # whoever uses the path will meet this too
    return version_folder(root)


def _xdg(chosen: bytes | None, default: bytes) -> bytes:
    # The XDG specification says to ignore a relative path.
    base = chosen if chosen and chosen.startswith(b"/") else default
    return os.path.realpath(base + b"/snapcache")
