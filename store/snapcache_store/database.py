"""One LMDB table, shared by processes through our own flock. Every transaction is short."""

from __future__ import annotations

import _thread
import os

import lmdb

from snapcache_store import locks
from snapcache_store.errors import DamagedDatabaseError, StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any, TypeVar

    T = TypeVar("T")

FILE_NAME = b"data.lmdb"
_LOCK_NAME = b"write.lock"
# The map follows the file's size, because a huge map fails under `ulimit -v`.
_MAP_HEADROOM = 32 << 20
_DAMAGE = (lmdb.CorruptedError, lmdb.InvalidError, lmdb.PageNotFoundError, lmdb.PanicError)

# LMDB allows one environment for a file in a process, so threads share it.
_open_databases: dict[bytes, Database] = {}
_registry_mutex = _thread.allocate_lock()


def open_database(folder: bytes, *, durable: bool) -> Database:
    with _registry_mutex:
        database = _open_databases.get(folder)
        if database is None:
            database = _open_databases[folder] = Database(folder, durable=durable)
        database.users += 1
        return database


class Database:
    """LMDB's own locks are off: they confuse equal PIDs in different containers."""

    def __init__(self, folder: bytes, *, durable: bool) -> None:
        self.folder = folder
        self.path = folder + b"/" + FILE_NAME
        self.users = 0
        self._mutex = _thread.allocate_lock()
        self._lock = locks.open_lock(folder + b"/" + _LOCK_NAME)
        try:
            size = self._size()
            locks.acquire(self._lock, exclusive=size == 0)
            self._environment = lmdb.open(
                os.fsdecode(self.path),
                subdir=False,
                lock=False,
                readonly=size > 0 and not os.access(self.path, os.W_OK),
                # Without the second sync a power cut may undo the last commit, but breaks nothing.
                metasync=durable,
                map_size=self._size() + _MAP_HEADROOM,
                max_spare_txns=0,
                mode=0o600,
                lib_version=0,
            )
            locks.release(self._lock)
        except BaseException as error:
            os.close(self._lock)
            if isinstance(error, lmdb.Error):
                raise _translate(error) from error
            raise

    def close(self) -> None:
        with _registry_mutex:
            self.users -= 1
            if self.users == 0:
                del _open_databases[self.folder]
                self._environment.close()
                os.close(self._lock)

    def get(self, key: bytes) -> bytes | None:
        return self.get_many((key,))[0]

    def get_many(self, keys: Iterable[bytes]) -> list[bytes | None]:
        return self.read(lambda transaction: list(map(transaction.get, keys)))

    def scan(self, prefix: bytes) -> list[tuple[bytes, bytes]]:
        """Every entry whose key starts with the prefix, in order, with the prefix cut off."""

        def collect(transaction: Any) -> list[tuple[bytes, bytes]]:
            found = []
            cursor = transaction.cursor()
            if cursor.set_range(prefix):
                for key in cursor.iternext(values=False):
                    if not key.startswith(prefix):
                        break
                    found.append((key[len(prefix) :], cursor.value()))
            return found

        return self.read(collect)

    def read(self, action: Callable[[Any], T]) -> T:
        return self._transact(action, write=False)

    def write(
        self, entries: Mapping[bytes, bytes | None], counts: Mapping[bytes, int] | None = None
    ) -> None:
        """Put every entry in one commit, and add to each counter. None deletes."""

        def apply(transaction: Any) -> None:
            for key, more in (counts or {}).items():
                total = int.from_bytes(transaction.get(key, b"")[:7], "little") + more
                transaction.put(key, total.to_bytes(8, "little"))
            for key, value in sorted(entries.items()):
                if value is None:
                    transaction.delete(key)
                else:
                    transaction.put(key, value)

        if entries:
            self._transact(apply, write=True)

    def _transact(self, action: Callable[[Any], T], *, write: bool) -> T:
        with self._mutex:
            locks.acquire(self._lock, exclusive=write)
            try:
                self._follow_file()
                while True:
                    try:
                        with self._environment.begin(write=write) as transaction:
                            result = action(transaction)
                        break
                    except lmdb.MapFullError:
                        self._environment.set_mapsize(self._environment.info()["map_size"] * 2)
                # LMDB leaves out last pages that it freed, which would look like a cut file.
                if write and self._size() < (needed := self._needed_size()):
                    os.truncate(self.path, needed)
                return result
            except lmdb.Error as error:
                raise _translate(error) from error
            finally:
                locks.release(self._lock)

    def _follow_file(self) -> None:
        """Map what others have added. Refuse a cut file: reading it would give SIGBUS."""
        size = self._size()
        if size < 2 * os.sysconf("SC_PAGE_SIZE") or size < self._needed_size():
            raise DamagedDatabaseError("its database file is cut short")
        if size > self._environment.info()["map_size"]:
            self._environment.set_mapsize(size + _MAP_HEADROOM)

    def _needed_size(self) -> int:
        return int((self._environment.info()["last_pgno"] + 1) * self._environment.stat()["psize"])

    def _size(self) -> int:
        try:
            return os.stat(self.path).st_size
        except FileNotFoundError:
            return 0


def _translate(error: Exception) -> StoreError:
    kind = DamagedDatabaseError if isinstance(error, _DAMAGE) else StoreError
    return kind(f"its database failed ({error})")
