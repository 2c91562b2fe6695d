"""For a damaged LMDB file: empty a cache, or salvage the blobs and refs of a durable store."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from snapcache_store import blobs, entries, locks, receipts, refs
from snapcache_store.database import BLOB_FOLDER, FILE_NAME, encode_count
from snapcache_store.digest import DIGEST_SIZE, Digest
from snapcache_store.entries import CHUNKED, HEADER_SIZE, IN_FILE, chunks_in, content_of
from snapcache_store.environment import create_database
from snapcache_store.errors import DamagedDatabaseError, DamagedError
from snapcache_store.files import open_own, remove_tree
from snapcache_store.page_audit import PageAudit
from snapcache_store.pages import Pages, is_out_of_order
from snapcache_store.receipts import Receipts
from snapcache_store.refs import Ref, checked_ref
from snapcache_store.store import Store, check_format, version_folder

Row = tuple[bytes, bytes]


def has_cache(root: bytes) -> bool:
    """Changes nothing. Raises DamagedDatabaseError where opening the cache would empty it."""
    check_format(root)
    path = version_folder(root) + b"/" + FILE_NAME
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return False
    if PageAudit(path).has_reported_damage(status):
        raise DamagedDatabaseError("its database file is damaged")
    return True


def empty_cache(root: bytes) -> None:
    """The next to open it makes a new database."""
    with _alone_in(root) as path:
        remove_tree(path)
        remove_tree(version_folder(root) + b"/" + BLOB_FOLDER)


def salvage(root: bytes) -> bytes:
    """Make a new database of every blob and ref that still proves itself.

    The damaged file is kept; returns its new path. A ref that was removed lately may come back.
    """
    with _alone_in(root) as path:
        kept = b"%s.damaged-%d" % (path, time.time_ns())
        os.close(open_own(path, os.O_RDONLY))
        os.link(path, kept)
        with Pages(path) as pages, Receipts(version_folder(root)) as issued:
            try:
                create_database(path, _sound_rows(pages, issued.entries()))
            except BaseException:
                if os.path.samefile(path, kept):
                    os.unlink(kept)
                raise
            issued.remove(issued.checksums())
    with Store(root, durable=True) as store:
        store.refs.settle()
    return kept


def recover_refs(store: Store, names: Collection[bytes]) -> dict[bytes, Ref]:
    """Those of these damaged or missing refs that another copy proves.

    The copy is a receipt, a row whose name is damaged, or the only version left in earlier pages.
    The store must be open exclusively.
    """
    issued = Receipts(store.folder).entries()
    rows = [entry for _, entry in store.database.scan(refs.TABLE)]
    with Pages(store.database.path) as pages:
        earlier = {
            (row.key[1:], pages.value(row))
            for row in pages.other_rows(set())
            if row.key[:1] == refs.TABLE and row.key[1:] in names
        }
    found = {}
    for name in names:
        versions = [entry for key, entry in earlier if key == name and checked_ref(name, entry)]
        for entry in (issued.get(name, b""), *rows, *(versions if len(versions) == 1 else ())):
            if ref := checked_ref(name, entry):
                found[name] = ref
                break
    return found


@contextmanager
def _alone_in(root: bytes) -> Iterator[bytes]:
    check_format(root)
    folder = version_folder(root)
    lock = locks.acquire_use(folder, exclusive=True, patience=locks.PATIENCE_SECONDS)
    try:
        yield folder + b"/" + FILE_NAME
    finally:
        os.close(lock)


def _sound_rows(pages: Pages, issued: dict[bytes, bytes]) -> Iterator[Row]:
    """`issued` has the refs of the receipts."""
    visited: set[int] = set()
    taken: set[bytes] = set()
    current: dict[bytes, bytes] = {}
    earlier: dict[bytes, bytes] = {}
    for rows, found in (
        (pages.rows(pages.last_commit().root, visited), current),
        (pages.other_rows(visited), earlier),
    ):
        for row in rows:
            table, name = row.key[:1], row.key[1:]
            if row.key in taken or row.size > blobs.MAX_IN_MEMORY:
                continue
            if table == entries.TABLE:
                if _is_sound_blob(Digest(name), value := pages.value(row)):
                    taken.add(row.key)
                    yield row.key, value
            elif table in (refs.TABLE, receipts.TABLE):
                value = pages.value(row)
                if found is current or checked_ref(name, value):
                    found.setdefault(row.key, value)
    # Where only the order of the commits was wrong, the earlier pages hold just what was removed.
    is_whole = bool(issued) and is_out_of_order(*pages.commits())
    for name, entry in _chosen_refs(current, issued, {} if is_whole else earlier).items():
        yield refs.TABLE + name, entry
        yield refs.USE_TABLE + name, encode_count(time.time_ns())


def _chosen_refs(
    current: dict[bytes, bytes], issued: dict[bytes, bytes], earlier: dict[bytes, bytes]
) -> dict[bytes, bytes]:
    """By name. One that is damaged and has no other copy stays, so that its loss is reported."""
    chosen = {key[1:]: entry for key, entry in earlier.items() if key[:1] == refs.TABLE} | issued
    for key, entry in current.items():
        if key[:1] != refs.TABLE:
            continue
        name = key[1:]
        is_outdated = name in issued and (
            issued[name][:DIGEST_SIZE] != current.get(receipts.TABLE + name)
        )
        if checked_ref(name, entry):
            chosen[name] = issued[name] if is_outdated else entry
        elif name.isascii():
            chosen.setdefault(name, entry)
    return chosen


def _is_sound_blob(digest: Digest, entry: bytes) -> bool:
    """Files and chunk lists are proven later, by a check of the new database."""
    if len(digest) != DIGEST_SIZE or len(entry) < HEADER_SIZE:
        return False
    try:
        if entry[0] == CHUNKED:
            chunks_in(digest, entry)
        elif entry[0] != IN_FILE:
            content_of(digest, entry)
    except DamagedError:
        return False
    return True
