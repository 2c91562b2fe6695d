"""The present state of the paths that records name."""

from __future__ import annotations

import os
from stat import S_IFREG, S_ISREG

from blake3 import blake3

from snapcache.tracing.listings import read_listing
from snapcache_store.digest import READ_FLAGS, UNREADABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from snapcache_store.stat_cache import StatCache

_READ_AT_ONCE = 256 << 10
_AS_A_PLACE = os.O_DIRECTORY | getattr(os, "O_PATH", os.O_RDONLY)
# Noting the time of access is a quarter of a small file's read. Only the owner may go without.
_READ_OWN = READ_FLAGS | getattr(os, "O_NOATIME", 0)


class Output:
    """What is at a path that a record changes. Mode 0 is absent; no digest means not hashed."""

    __slots__ = ("ctime_ns", "digest", "is_users", "links", "mode")

    def __init__(
        self, mode: int, digest: bytes | None, links: int, is_users: bool, ctime_ns: int
    ) -> None:
        self.mode = mode
        self.digest = digest
        self.links = links
        self.is_users = is_users
        self.ctime_ns = ctime_ns


NO_OUTPUT = Output(0, None, 0, False, 0)


class Disk:
    """Takes paths as records hold them. Hashes a file at most once, however many ask.

    `root` is the workspace's descriptor: a path from there is a tenth quicker to follow. What runs
    for each file of a hit calls few other methods, for the same reason.
    """

    root = -1

    def __init__(self, workspace: bytes, stat_cache: StatCache) -> None:
        self.workspace = workspace
        self.root = os.open(workspace, _AS_A_PLACE)
        self._user = os.geteuid()
        self._prefix = workspace.rstrip(b"/") + b"/"
        self._stat_cache = stat_cache
        # Outputs that matching has hashed, kept for the replay's plan.
        self._outputs: dict[bytes, Output] = {}
        # By path and ctime.
        self._digests: dict[tuple[bytes, int], bytes | None] = {}

    def __del__(self) -> None:
        if self.root >= 0:
            os.close(self.root)

    def absolute(self, path: bytes) -> bytes:
        return path if path[:1] == b"/" else self._prefix + path

    def prefetch(self, paths: Iterable[bytes]) -> None:
        prefix = self._prefix
        self._stat_cache.prefetch([path if path[:1] == b"/" else prefix + path for path in paths])

    def status(self, path: bytes) -> os.stat_result | None:
        try:
            return os.lstat(path, dir_fd=self.root)
        except OSError:
            return None

    def has_input(self, path: bytes, mode: int | None, digest: bytes) -> bool:
        """Whether a plain file of that content is there, and of that mode if one is given."""
        try:
            status = os.lstat(path, dir_fd=self.root)
        except OSError:
            return False
        if not (S_ISREG(status.st_mode) if mode is None else status.st_mode == S_IFREG | mode):
            return False
        known = self._stat_cache.lookup(path if path[:1] == b"/" else self._prefix + path, status)
        return (known or self.digest(path, status)) == digest

    def digest(self, path: bytes, status: os.stat_result) -> bytes | None:
        """UNREADABLE if it can't be read; None if it is being changed."""
        version = path, status.st_ctime_ns
        if version in self._digests:
            return self._digests[version]
        digest: bytes | None
        try:
            digest = self._stat_cache.digest(self.absolute(path), status)
        except PermissionError:
            digest = UNREADABLE
        except OSError:
            digest = None
        self._digests[version] = digest
        return digest

    def output(self, path: bytes, size: int | None) -> Output:
        """It is hashed only if it is a plain file, and of that size if one is given.

        Each replay moves an output's times, so the stat cache would not know a small one.
        """
        try:
            status = os.lstat(path, dir_fd=self.root)
        except OSError:
            return NO_OUTPUT
        mode, length, is_users = status.st_mode, status.st_size, status.st_uid == self._user
        digest: bytes | None
        if not S_ISREG(mode) or (size is not None and size != length):
            return Output(mode, None, status.st_nlink, is_users, 0)
        seen = self._outputs.get(path)
        if seen is not None and seen.ctime_ns == status.st_ctime_ns:
            return seen
        if length > _READ_AT_ONCE:
            digest = self.digest(path, status)
        else:
            try:
                descriptor = os.open(path, _READ_OWN if is_users else READ_FLAGS, dir_fd=self.root)
                try:
                    digest = blake3(os.read(descriptor, length + 1)).digest()
                finally:
                    os.close(descriptor)
            except OSError:
                digest = None
        seen = Output(mode, digest, status.st_nlink, is_users, status.st_ctime_ns)
        self._outputs[path] = seen
        return seen

    def take_output(self, path: bytes, size: int) -> Output:
        """What `output` has found already, without a second look; else what it finds now."""
        seen = self._outputs.get(path) or self.output(path, size)
        self._outputs.pop(path, None)
        return seen

    def link_text(self, path: bytes) -> bytes | None:
        try:
            return os.readlink(path, dir_fd=self.root)
        except OSError:
            return None

    def listing(self, path: bytes) -> list[bytes]:
        return read_listing(self.absolute(path))

    def is_locked(self, path: bytes) -> bool:
        from snapcache.host.locks import is_locked

        return is_locked(self.absolute(path))

    def pieces(self, path: bytes) -> Iterator[bytes]:
        with open(os.open(path, READ_FLAGS, dir_fd=self.root), "rb", buffering=0) as file:
            while piece := file.read(1 << 20):
                yield piece

    def is_writable(self, path: bytes, status: os.stat_result | None = None) -> bool:
        """With `status`, the user's own writable file costs no syscall."""
        if status is not None and status.st_mode & 0o200 and status.st_uid == self._user:
            return True
        return os.access(self.absolute(path), os.W_OK)
