"""One LMDB table, shared by processes through our own flock. Every transaction is short."""

from __future__ import annotations

import _thread
import os

import lmdb

from snapcache_store import locks
from snapcache_store.environment import (
    BATCH_BYTES,
    MAP_HEADROOM,
    SIGNS_OF_DAMAGE,
    create_database,
    failure,
    open_environment,
    pad_file,
    write_growing,
)
from snapcache_store.errors import DamagedDatabaseError, StoreError
from snapcache_store.files import remove_tree
from snapcache_store.page_audit import PageAudit, is_rolled_back

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
    from typing import Any, TypeVar

    from snapcache_store.environment import Row

    T = TypeVar("T")

FILE_NAME = b"data.lmdb"
BLOB_FOLDER = b"blobs"
RECEIPT_FOLDER = b"receipts"
_LOCK_NAME = b"write.lock"
# Each place that is read maps up to 64 KiB, which counts as our memory until the map is renewed.
_MOST_PLACES = 400
_ALWAYS_MAPPED = 32 << 20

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
    """LMDB's own locks are off: they confuse equal PIDs in different containers.

    A damaged file raises DamagedDatabaseError. Unless it is durable, the next command empties it.
    """

    def __init__(self, folder: bytes, *, durable: bool) -> None:
        self.folder = folder
        self.path = folder + b"/" + FILE_NAME
        self.users = 0
        self._durable = durable
        self._audit = PageAudit(self.path)
        self._mutex = _thread.allocate_lock()
        self._lock = locks.open_lock(folder + b"/" + _LOCK_NAME)
        try:
            locks.acquire(self._lock, exclusive=False)
            status = self._status()
            # Whether something other than snapcache may have written it.
            self.was_altered = not status or not self._audit.holds(status)
            if self.was_altered or self._audit.marks_of_the_dead():
                locks.release(self._lock)
                locks.acquire(self._lock, exclusive=True)
                self._make_fit()
            elif durable and is_rolled_back(self.path):
                # Decay leaves the seal whole, and the next commit would overwrite the lost one.
                self._audit.run()
            self._audit.add_mark()
            self._map()
            locks.release(self._lock)
        except BaseException as error:
            self._audit.remove_mark()
            os.close(self._lock)
            if isinstance(error, lmdb.Error):
                raise failure(error) from error
            raise

    def close(self) -> None:
        with _registry_mutex:
            self.users -= 1
            if self.users == 0:
                del _open_databases[self.folder]
                self._environment.close()
                self._audit.remove_mark()
                os.close(self._lock)

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._transact(lambda reader: reader.get(key), write=False, places=1)
        return value

    def get_many(self, keys: Iterable[bytes]) -> list[bytes | None]:
        return self._look_up(list(keys), lambda transaction: transaction.get)

    def first_keys(self, prefixes: Sequence[bytes]) -> list[bytes | None]:
        """For each prefix, the first key that starts with it."""

        def seeker(transaction: Any) -> Callable[[bytes], bytes | None]:
            cursor = transaction.cursor()
            return lambda one: (
                cursor.key() if cursor.set_range(one) and cursor.key().startswith(one) else None
            )

        return self._look_up(prefixes, seeker)

    def scan(self, prefix: bytes) -> Iterator[Row]:
        """Every entry whose key starts with the prefix, in order, with the prefix cut off.

        It reads in batches, so it may see some of what is written meanwhile.
        """

        def read_batch(transaction: Any) -> tuple[list[Row], bool]:
            rows, size = [], 0
            cursor = transaction.cursor()
            for key in cursor.iternext(values=False) if cursor.set_range(start) else ():
                if not key.startswith(prefix) or size > BATCH_BYTES:
                    break
                rows.append((key[len(prefix) :], cursor.value()))
                size += len(rows[-1][1]) + 256
            return rows, size > BATCH_BYTES

        start, may_go_on = prefix, True
        while may_go_on:
            batch, may_go_on = self._transact(read_batch, write=False, places=_MOST_PLACES // 4)
            yield from batch
            start = prefix + batch[-1][0] + b"\0" if batch else start

    def write(
        self, entries: Mapping[bytes, bytes | None], counts: Mapping[bytes, int] | None = None
    ) -> None:
        """Put every entry in one commit, and add to each counter. None deletes."""

        def apply(transaction: Any) -> None:
            # In order, and before the counters: pages fill best where no later key follows.
            for key, value in sorted(entries.items()):
                if value is None:
                    transaction.delete(key)
                else:
                    transaction.put(key, value)
            for key, more in (counts or {}).items():
                transaction.put(key, encode_count(decode_count(transaction.get(key)) + more))

        if entries:
            self._transact(apply, write=True, places=len(entries))

    def write_beside(self, other_key: bytes, key: bytes, value: bytes) -> None:
        """Put an entry, unless the other has been deleted."""

        def apply(transaction: Any) -> None:
            if transaction.get(other_key) is not None:
                transaction.put(key, value)

        self._transact(apply, write=True, places=2)

    def audit(self) -> None:
        """Check every page, whatever the seal says."""
        with self._mutex:
            locks.acquire(self._lock, exclusive=False)
            try:
                self._audit.run()
            finally:
                locks.release(self._lock)

    def mark_damaged(self) -> None:
        """Until the file is replaced, nobody opens it."""
        self._audit.mark_damaged(os.stat(self.path))

    def renew_seal(self) -> None:
        """After a write that LMDB did not make. Nobody else may have the store open."""
        self._audit.renew(os.stat(self.path))

    def replace(self, rows: Iterable[Row]) -> None:
        """Swap in a file of just these rows. Nobody else may have the store open."""
        create_database(self.path, rows)
        self._environment.close()
        self._audit.renew(os.stat(self.path))
        try:
            self._map()
        except lmdb.Error as error:
            raise failure(error) from error

    def _make_fit(self) -> None:
        status = self._status()
        traces = (self.folder + b"/" + name for name in (BLOB_FOLDER, RECEIPT_FOLDER))
        was_used = self._audit.exists() or any(map(os.path.exists, traces))
        if status is None and self._durable and was_used:
            raise DamagedDatabaseError("its database file is missing")
        if status is None or (not self._durable and self._audit.has_reported_damage(status)):
            if not self._durable:
                # Nothing will name or count these files. Their room may be needed, too.
                remove_tree(self.folder + b"/" + BLOB_FOLDER)
                remove_tree(self.path)
            os.chmod(self.folder, 0o700)
            create_database(self.path, ())
            self._audit.renew(os.stat(self.path))
        self._audit.check()

    def _map(self) -> None:
        status = os.stat(self.path)
        self._inode = status.st_ino
        self._places_read = 0
        self._map_size = status.st_size + MAP_HEADROOM
        self._environment = open_environment(
            self.path,
            readonly=not os.access(self.path, os.W_OK),
            # Without the second sync a power cut may undo the last commit, but breaks nothing.
            metasync=self._durable,
            map_size=self._map_size,
        )

    def _look_up(
        self, keys: Sequence[bytes], finder: Callable[[Any], Callable[[bytes], bytes | None]]
    ) -> list[bytes | None]:
        def find(transaction: Any) -> list[bytes | None]:
            return list(map(finder(transaction), batch))

        found = []
        for start in range(0, len(keys), _MOST_PLACES):
            batch = keys[start : start + _MOST_PLACES]
            found += self._transact(find, write=False, places=len(batch))
        return found

    def _transact(self, action: Callable[[Any], T], *, write: bool, places: int) -> T:
        """`places` is about how many parts of the file it reads."""
        with self._mutex:
            self._places_read += places
            try:
                locks.acquire(self._lock, exclusive=write)
                try:
                    return self._transact_locked(action, write)
                finally:
                    locks.release(self._lock)
            except OSError as error:
                raise StoreError(f"its database failed ({error.strerror})") from error

    def _transact_locked(self, action: Callable[[Any], T], write: bool) -> T:
        status = self._status()
        if status is None or status.st_ino != self._inode:
            raise StoreError("its database file was removed while it was in use")
        if not self._audit.holds(status):
            self._audit.run()
        try:
            is_swollen = self._places_read > _MOST_PLACES and status.st_size > _ALWAYS_MAPPED
            if status.st_size > self._map_size or is_swollen:
                self._resize_map(status.st_size + MAP_HEADROOM)
            if write:
                return self._commit(action)
            with self._environment.begin() as transaction:
                return action(transaction)
        except SIGNS_OF_DAMAGE as error:
            self._audit.run()
            raise failure(error) from error
        except lmdb.Error as error:
            raise failure(error, self.folder) from error

    def _commit(self, action: Callable[[Any], T]) -> T:
        try:
            result = write_growing(self._environment, action)
            pad_file(self._environment, self.path)
            return result
        except lmdb.Error:
            from snapcache_store.pages import withdraw_failed_commit

            withdraw_failed_commit(self.path)
            raise
        finally:
            self._map_size = self._environment.info()["map_size"]
            # A commit that fails has written only to free pages.
            self._audit.renew(os.stat(self.path))

    def _resize_map(self, size: int) -> None:
        self._environment.set_mapsize(size)
        self._map_size, self._places_read = size, 0

    def _status(self) -> os.stat_result | None:
        try:
            return os.stat(self.path)
        except FileNotFoundError:
            return None


def encode_count(count: int) -> bytes:
    return count.to_bytes(8, "little")


def decode_count(value: bytes | None) -> int:
    return int.from_bytes((value or b"")[:7], "little")
