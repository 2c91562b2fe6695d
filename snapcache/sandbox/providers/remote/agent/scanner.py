"""Describes the sandbox's files, and reads again only those whose stat has changed."""

from __future__ import annotations

import errno
import hashlib
import os
import stat
from io import FileIO

from .files import open_regular
from .home import Home
from .host import mapped_inodes
from .objects import FILE, FOLDER, LINK
from .wire import PIECE_SIZE, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    # Kind, mode, content, size and mtime. A file's content is "" until the caller has named it.
    State = tuple[str, int, str, int, int]

# A path has gone, or has become another kind, since we saw it.
VANISHED_ERRORS = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.EINVAL)
# Deeper than a tree may be. The caller refuses that, and a restore removes it.
_DEEPEST = 260
_DIGEST_SIZE = 32


class Scanner:
    """Use it in a `with` block, within which it lends itself access where a mode denies that."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._hashes: dict[bytes, tuple[tuple[int, ...], bytes, int]] = {}
        self._digests: dict[bytes, str] = {}
        self._loans: list[tuple[bytes, int]] = []
        self._mapped: set[int] | None = None
        self._journal = home.folder + b"/digests"
        with open(self._journal, "a+b") as file:
            # A crash may have cut the last pair.
            size = file.truncate(file.tell() - file.tell() % (2 * _DIGEST_SIZE))
            file.seek(0)
            for _ in range(size // (2 * _DIGEST_SIZE)):
                sha = file.read(_DIGEST_SIZE)
                self._digests[sha] = file.read(_DIGEST_SIZE).hex()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        while self._loans:
            try:
                os.chmod(*self._loans.pop())
            except OSError:
                pass  # it has gone

    def learn(self, pairs: Iterable[tuple[bytes, str]]) -> None:
        """The caller's digest for each SHA-256."""
        new = {sha: digest for sha, digest in pairs if self._digests.get(sha) != digest}
        self._digests.update(new)
        with open(self._journal, "ab") as file:
            file.write(b"".join(sha + bytes.fromhex(digest) for sha, digest in new.items()))

    def scan(self) -> dict[bytes, State]:
        """Sockets, FIFOs and devices are left out, and so is what vanishes meanwhile."""
        # By the file system's own clock. A second write within one tick leaves the stat as it is.
        os.utime(self._journal)
        now = os.stat(self._journal).st_ctime_ns
        self._mapped = None
        found, pending = {}, [b""]
        while pending:
            prefix = pending.pop()
            try:
                self._lend(self._home.root + b"/" + prefix, 0o500)
                names = os.listdir(self._home.root + b"/" + prefix)
            except OSError as error:
                if error.errno not in VANISHED_ERRORS:
                    raise
                continue
            for path in (prefix + name for name in names):
                try:
                    state = self._state(self._home.root + b"/" + path, now)
                except OSError as error:
                    if error.errno not in VANISHED_ERRORS:
                        raise
                    continue
                if state:
                    found[path] = state
                    if state[0] == FOLDER and path.count(b"/") < _DEEPEST:
                        pending.append(path + b"/")
        return found

    def open(self, path: bytes) -> FileIO:
        """Lends only for the moment of opening."""
        place = self._home.root
        with self:
            try:
                return open_regular(place + b"/" + path, os.O_RDONLY)
            except PermissionError:
                for name in path.split(b"/"):
                    self._lend(place, 0o500)
                    place += b"/" + name
                self._lend(place, 0o400)
                return open_regular(place, os.O_RDONLY)

    def _state(self, place: bytes, now: int) -> State | None:
        status = os.lstat(place)
        mode, mtime = status.st_mode, status.st_mtime_ns
        if stat.S_ISDIR(mode):
            return FOLDER, mode & 0o3777, "", 0, mtime
        if stat.S_ISLNK(mode):
            return LINK, mode & 0o777, text(os.readlink(place)), 0, mtime
        if not stat.S_ISREG(mode):
            return None
        stamp = (status.st_ctime_ns, mtime, status.st_size, status.st_ino)
        known_stamp, sha, size = self._hashes.get(place, ((), b"", 0))
        if known_stamp != stamp:
            # Only the first write to a mapped page changes the stat. Our parent is the hub.
            if self._mapped is None:
                self._mapped = mapped_inodes(os.getppid())
            self._lend(place, 0o400)
            with open_regular(place, os.O_RDONLY) as file:
                hasher = hashlib.sha256()
                for piece in iter(lambda: file.read(PIECE_SIZE), b""):
                    hasher.update(piece)
                sha, size = hasher.digest(), file.tell()
            if status.st_ctime_ns < now and status.st_ino not in self._mapped:
                self._hashes[place] = stamp, sha, size
        return FILE, mode & 0o777, self._digests.get(sha, ""), size, mtime

    def _lend(self, place: bytes, rights: int) -> None:
        if not os.access(place, rights >> 6):
            mode = stat.S_IMODE(os.lstat(place).st_mode)
            os.chmod(place, mode | rights)
            self._loans.append((place, mode))
