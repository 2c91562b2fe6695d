"""An open store. Keep it open briefly: collection waits for every user to leave."""

from __future__ import annotations

import os

from snapcache_store import locks
from snapcache_store.blobs import Blobs
from snapcache_store.database import Database, open_database
from snapcache_store.errors import (
    DamagedDatabaseError,
    FullDiskError,
    NewerFormatError,
    StoreError,
    is_full_disk,
)
from snapcache_store.files import make_folders, write_atomically
from snapcache_store.network import network_file_system
from snapcache_store.refs import Refs
from snapcache_store.stat_cache import StatCache

FORMAT_VERSION = 1
_TAG_NAME = b"CACHEDIR.TAG"
_CACHEDIR_TAG = b"Signature: 8a477f597d28d172789f06886806bc55\n# snapcache can recompute this.\n"


def version_folder(root: bytes) -> bytes:
    return b"%s/v%d" % (root, FORMAT_VERSION)


class Store:
    """`durable` syncs every commit, for the user's own data. `exclusive` is for removal.

    Never carry an open store across `fork`.
    """

    def __init__(
        self,
        root: bytes,
        *,
        durable: bool = False,
        exclusive: bool = False,
        patience: float = locks.PATIENCE_SECONDS,
    ) -> None:
        self.root = root
        self.folder = version_folder(root)
        try:
            _prepare(root, durable=durable)
            self._use_lock = locks.acquire_use(self.folder, exclusive=exclusive, patience=patience)
            try:
                self.database = open_database(self.folder, durable=durable)
                self.refs = _durable_refs(self.database) if durable else Refs(self.database)
            except BaseException:
                os.close(self._use_lock)
                raise
        except DamagedDatabaseError as error:
            remedy = (
                "`snapcache fsck --repair` saves what is left" if durable else "will be emptied"
            )
            raise DamagedDatabaseError(f"{error}, and {remedy}") from error
        except OSError as error:
            from snapcache_store.ownership import denial

            cause = isinstance(error, PermissionError) and denial(self.folder)
            kind = FullDiskError if is_full_disk(error) else StoreError
            raise kind(f"it can't be opened ({cause or error.strerror})") from error
        self.blobs = Blobs(self.database, durable=durable)
        self.stat_cache = StatCache(self.database)

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            self.stat_cache.save()
        finally:
            self.database.close()
            os.close(self._use_lock)


def check_format(root: bytes) -> list[bytes]:
    """Raises NewerFormatError. Returns the names in the root, which need not exist."""
    try:
        names = os.listdir(root)
    except FileNotFoundError:
        return []
    versions = [int(name[1:]) for name in names if name[:1] == b"v" and name[1:].isdigit()]
    if max(versions, default=0) > FORMAT_VERSION:
        raise NewerFormatError(
            f"it has format {max(versions)}, and this release reads format {FORMAT_VERSION}; "
            "upgrade snapcache, or set SNAPCACHE_DIR to another folder"
        )
    return names


def _durable_refs(database: Database) -> Refs:
    """Closes the database if it has lost some."""
    try:
        from snapcache_store.durable_refs import DurableRefs

        refs = DurableRefs(database)
        refs.check_receipts()
    except BaseException:
        database.close()
        raise
    return refs


def _prepare(root: bytes, *, durable: bool) -> None:
    names = check_format(root)
    if kind := network_file_system(root):
        raise StoreError(
            f"it is on a network file system ({kind}), where its locks and its database are "
            "unsafe; set SNAPCACHE_DIR to a folder on a local disk"
        )
    make_folders(version_folder(root), sync=durable)
    if not durable and _TAG_NAME not in names:
        try:
            write_atomically(root + b"/" + _TAG_NAME, _CACHEDIR_TAG, sync=False)
        except OSError:
            pass  # a full or read-only cache still gives hits
