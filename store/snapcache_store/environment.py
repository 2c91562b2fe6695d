"""Opens, creates and grows an LMDB file. Nothing here takes a lock."""

from __future__ import annotations

import errno
import os

import lmdb

from snapcache_store.errors import FullDiskError, StoreError
from snapcache_store.files import inherit_owner, partial_name, remove_tree, sync_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, TypeVar

    T = TypeVar("T")
    Row = tuple[bytes, bytes]

# The map follows the file's size, because a huge map fails under `ulimit -v`.
MAP_HEADROOM = 32 << 20
BATCH_BYTES = 4 << 20
MAX_KEY_SIZE = 511
SIGNS_OF_DAMAGE = (
    lmdb.CorruptedError,
    lmdb.CursorFullError,
    lmdb.InvalidError,
    lmdb.PageFullError,
    lmdb.PageNotFoundError,
)


def create_database(path: bytes, rows: Iterable[Row]) -> None:
    """Whole or not at all, so an empty file is damage. Rows in order give the smallest file."""
    partial = partial_name(path)
    batch: list[Row] = []

    def put_batch(transaction: Any) -> None:
        for key, value in batch:
            if not transaction.put(key, value, append=True):
                transaction.put(key, value)

    try:
        with open_environment(partial, sync=False, map_size=MAP_HEADROOM) as environment:
            size = 0
            for row in rows:
                batch.append(row)
                size += len(row[1]) + 256
                if size > BATCH_BYTES:
                    write_growing(environment, put_batch)
                    batch, size = [], 0
            write_growing(environment, put_batch)
            pad_file(environment, partial)
            environment.sync(True)
        inherit_owner(partial)
        os.rename(partial, path)
    except lmdb.Error as error:
        raise failure(error, os.path.dirname(path)) from error
    finally:
        remove_tree(partial)
    sync_folder(os.path.dirname(path))


def open_environment(path: bytes, **options: Any) -> Any:
    # lib_version: an environment variable could otherwise choose another format.
    environment = lmdb.open(
        os.fsdecode(path),
        subdir=False,
        lock=False,
        max_spare_txns=0,
        mode=0o600,
        lib_version=0,
        **options,
    )
    _keep_from_children(path)
    return environment


def pad_file(environment: Any, path: bytes) -> None:
    """LMDB leaves out last pages that it freed, and others size their maps by the file."""
    needed = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
    if os.stat(path).st_size < needed:
        os.truncate(path, needed)


def write_growing(environment: Any, action: Callable[[Any], T]) -> T:
    while True:
        try:
            with environment.begin(write=True) as transaction:
                return action(transaction)
        except lmdb.MapFullError:
            size = environment.info()["map_size"]
            environment.set_mapsize(size + max(size // 2, MAP_HEADROOM))


def failure(error: Exception, folder: bytes = b"") -> StoreError:
    """LMDB reports a full disk as an I/O error."""
    if isinstance(error, lmdb.ReadonlyError):
        return StoreError("it is read-only")
    is_refused = isinstance(error, lmdb.DiskError) or os.strerror(errno.EDQUOT) in str(error)
    if is_refused or (folder and _is_nearly_full(folder)):
        return FullDiskError("its disk is full")
    return StoreError(f"its database failed ({error})")


def _is_nearly_full(folder: bytes) -> bool:
    disk = os.statvfs(folder)
    return disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < 1 << 20


def _keep_from_children(path: bytes) -> None:
    """LMDB leaves its descriptor inheritable, and does not say which it is."""
    status = os.stat(path)
    for descriptor in map(int, os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else range(256):
        try:
            if os.path.samestat(os.fstat(descriptor), status):
                os.set_inheritable(descriptor, False)
        except OSError:
            pass  # the listing's own descriptor, for one
