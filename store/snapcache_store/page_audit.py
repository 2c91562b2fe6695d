"""Decides whether the LMDB file may be mapped. LMDB trusts its pages, and dies on bad ones.

After each commit we note the file's stat in a seal. While the two agree, only we have written the
file. Otherwise its structure is audited first, by plain reads. Decay that leaves the stat alone
may still kill one process; the mark that this process leaves makes the next one audit.
"""

from __future__ import annotations

import fcntl
import os
import time

from snapcache_store.errors import DamagedDatabaseError
from snapcache_store.files import make_folders, open_own, remove_tree, signature

_SOUND, _DAMAGED = b"+", b"-"
# A command opens its cache several times as it starts, and only the last can warn.
_REPORTING_SECONDS = 10.0
# When this process found damage, by file.
_found: dict[bytes, float] = {}
# For seals that can't be written, so that a process audits a read-only store once.
_unwritten: dict[bytes, bytes] = {}


class PageAudit:
    """Use it only while holding the database's lock."""

    def __init__(self, database_path: bytes) -> None:
        self._database_path = database_path
        self._path = os.path.dirname(database_path) + b"/seal"
        self._marks = os.path.dirname(database_path) + b"/users"
        self._mark: tuple[bytes, int] | None = None
        self._known = b""

    def exists(self) -> bool:
        return os.path.lexists(self._path)

    def holds(self, status: os.stat_result) -> bool:
        wanted = _SOUND + signature(status)
        if self._known != wanted:
            self._known = self._read()
        return self._known == wanted

    def has_reported_damage(self, status: os.stat_result) -> bool:
        """Whether an earlier command has found this very file damaged."""
        found = _found.get(self._database_path)
        is_news = found is not None and time.monotonic() - found < _REPORTING_SECONDS
        return not is_news and self._read() == _DAMAGED + signature(status)

    def renew(self, status: os.stat_result) -> None:
        self._write(_SOUND + signature(status))

    def run(self) -> None:
        """Renews the seal, or raises DamagedDatabaseError."""
        status = os.stat(self._database_path)
        is_known = self._read() == _DAMAGED + signature(status)
        is_back = is_rolled_back(self._database_path)
        if not (is_known or is_back or structural_fault(self._database_path)):
            self.renew(status)
            return
        if not is_known:
            self.mark_damaged(status)
        fault = "has lost its last commit" if is_back else "file is damaged"
        raise DamagedDatabaseError(f"its database {fault}")

    def mark_damaged(self, status: os.stat_result) -> None:
        self._write(_DAMAGED + signature(status))
        _found[self._database_path] = time.monotonic()

    def add_mark(self) -> None:
        """A mark is locked for as long as its process has the file open."""
        path = b"%s/%s" % (self._marks, os.urandom(8).hex().encode())
        try:
            make_folders(self._marks, sync=False)
            self._mark = path, open_own(path, os.O_RDONLY)
            fcntl.flock(self._mark[1], fcntl.LOCK_EX)
        except OSError:
            pass  # a full or read-only store goes without

    def remove_mark(self) -> None:
        if self._mark:
            (path, descriptor), self._mark = self._mark, None
            _remove(path)
            os.close(descriptor)

    def marks_of_the_dead(self) -> list[bytes]:
        """Certain only under the exclusive lock: a mark is made a moment before it is locked."""
        try:
            paths = [self._marks + b"/" + name for name in os.listdir(self._marks)]
        except OSError:
            return []
        return [path for path in paths if _is_abandoned(path)]

    def check(self) -> None:
        """Audit the file if there is cause. Needs the exclusive lock."""
        dead = self.marks_of_the_dead()
        if dead or not self.holds(os.stat(self._database_path)):
            self.run()
        for path in dead:
            _remove(path)

    def _read(self) -> bytes:
        if self._path in _unwritten:
            return _unwritten[self._path]
        try:
            with open(self._path, "rb", buffering=0) as file:
                return file.read(256)
        except OSError:
            return b""

    def _write(self, seal: bytes) -> None:
        self._known = _unwritten[self._path] = seal
        try:
            # In place, so that it needs no new space on a full disk.
            descriptor = open_own(self._path, os.O_WRONLY)
            try:
                os.write(descriptor, seal)
                os.ftruncate(descriptor, len(seal))
            finally:
                os.close(descriptor)
        except OSError:
            return
        _unwritten.pop(self._path, None)


def is_rolled_back(path: bytes) -> bool:
    """Whether LMDB would read the commit before the last. It takes about four reads."""
    from snapcache_store.pages import Pages, is_out_of_order

    with Pages(path) as pages:
        return is_out_of_order(*pages.commits())


def structural_fault(path: bytes) -> str:
    """The first fault in an LMDB file's pages; empty if there is none."""
    import struct

    from lmdb import verify

    try:
        faults = verify.verify(os.fsdecode(path), subdir=False)  # type: ignore[no-untyped-call]
    except verify.VerifyError as error:
        # Failing to read a file says nothing of what is in it.
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        return str(error)
    except (struct.error, IndexError, RecursionError) as error:
        return str(error)
    return str(faults[0]) if faults else ""


def _is_abandoned(path: bytes) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return os.fstat(descriptor).st_nlink > 0
    except OSError:
        return False
    finally:
        os.close(descriptor)


def _remove(path: bytes) -> None:
    try:
        remove_tree(path)
    except OSError:
        pass
