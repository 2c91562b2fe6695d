"""The present state of the paths that records name."""

from __future__ import annotations

import os

from snapcache.tracing.listings import read_listing
from snapcache_store.digest import READ_FLAGS, digest_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from snapcache_store.stat_cache import StatCache

UNREADABLE = b""
_READ_AT_ONCE = 256 << 10
_MOST_KEPT = 20_000
# Noting the time of access is a quarter of a small file's read. Only the owner may go without.
_READ_OWN = READ_FLAGS | getattr(os, "O_NOATIME", 0)


class Disk:
    """Takes paths as records hold them. Hashes a file at most once, however many ask."""

    def __init__(self, workspace: bytes, stat_cache: StatCache) -> None:
        self.workspace = workspace
        self._prefix = workspace.rstrip(b"/") + b"/"
        self.user = os.geteuid()
        self._stat_cache = stat_cache
        self._kept: dict[bytes, os.stat_result] = {}
        self._digests: dict[bytes, tuple[int, bytes | None]] = {}

    def absolute(self, path: bytes) -> bytes:
        return path if path[:1] == b"/" else self._prefix + path

    def prefetch(self, paths: Iterable[bytes]) -> None:
        prefix = self._prefix
        self._stat_cache.prefetch([path if path[:1] == b"/" else prefix + path for path in paths])

    def status(self, path: bytes) -> os.stat_result | None:
        try:
            return os.lstat(path if path[:1] == b"/" else self._prefix + path)
        except OSError:
            return None

    def keep_status(self, path: bytes, status: os.stat_result) -> None:
        """For an output, which a replay looks at again a moment later."""
        if len(self._kept) < _MOST_KEPT:
            self._kept[path] = status

    def take_status(self, path: bytes) -> os.stat_result | None:
        return self._kept.pop(path, None) or self.status(path)

    def digest(self, path: bytes, status: os.stat_result) -> bytes | None:
        """UNREADABLE if it can't be read; None if it is being changed."""
        known = self._digests.get(path)
        if known is not None and known[0] == status.st_ctime_ns:
            return known[1]
        digest: bytes | None
        try:
            digest = self._stat_cache.digest(self.absolute(path), status)
        except PermissionError:
            digest = UNREADABLE
        except OSError:
            digest = None
        self._digests[path] = (status.st_ctime_ns, digest)
        return digest

    def has_content(self, path: bytes, status: os.stat_result, digest: bytes, size: int) -> bool:
        """For outputs. Each replay moves their times, so the stat cache would not know them."""
        if status.st_size != size:
            return False
        if size > _READ_AT_ONCE:
            return self.digest(path, status) == digest
        known = self._digests.get(path)
        if known is None or known[0] != status.st_ctime_ns:
            try:
                flags = _READ_OWN if status.st_uid == self.user else READ_FLAGS
                descriptor = os.open(path if path[:1] == b"/" else self._prefix + path, flags)
                try:
                    known = status.st_ctime_ns, digest_bytes(os.read(descriptor, size + 1))
                finally:
                    os.close(descriptor)
            except OSError:
                return False
            self._digests[path] = known
        return known[1] == digest

    def link_text(self, path: bytes) -> bytes | None:
        try:
            return os.readlink(self.absolute(path))
        except OSError:
            return None

    def listing(self, path: bytes) -> list[bytes]:
        return read_listing(self.absolute(path))

    def is_writable(self, path: bytes, status: os.stat_result | None = None) -> bool:
        """With `status`, the user's own writable file costs no syscall."""
        if status is not None and status.st_mode & 0o200 and status.st_uid == self.user:
            return True
        return os.access(self.absolute(path), os.W_OK)
