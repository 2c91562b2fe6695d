"""Checks all of a store, and changes nothing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from snapcache_store.blobs import joined_chunks
from snapcache_store.digest import Digest
from snapcache_store.entries import CHUNKED, TABLE, content_of
from snapcache_store.errors import DamagedDatabaseError, DamagedError, StoreError
from snapcache_store.inventory import Inventory
from snapcache_store.store import Store


@dataclass
class Findings:
    blobs: int = 0
    refs: int = 0
    # Each with what is wrong with it.
    bad_blobs: dict[Digest, str] = field(default_factory=dict)
    # Damaged themselves, or naming what is damaged or missing.
    bad_refs: list[bytes] = field(default_factory=list)
    # Gone, though something shows that they should be there.
    lost_refs: list[bytes] = field(default_factory=list)
    # Sound, but without the time of last use by which refs are listed.
    unlisted_refs: list[bytes] = field(default_factory=list)


def check_store(store: Store, progress: Callable[[int], None]) -> Findings:
    """Raises DamagedDatabaseError if the file's own structure is damaged."""

    def read_chunk(digest: Digest) -> bytes:
        entry = store.blobs.with_payload(digest, store.database.get(TABLE + digest))
        return content_of(digest, entry)

    store.database.audit()
    findings = Findings()
    # Refs first: what they name was stored before them, whatever others write meanwhile.
    refs = dict(store.refs.scan())
    listed = {name for name, _ in store.refs.last_uses()}
    inventory = Inventory(store)
    for key, entry in store.database.scan(TABLE):
        digest = Digest(key)
        findings.blobs += 1
        try:
            if entry and entry[0] == CHUNKED:
                for _ in joined_chunks(digest, entry, read_chunk):
                    pass
            else:
                progress(len(content_of(digest, store.blobs.with_payload(digest, entry))))
        except DamagedDatabaseError:
            raise
        except StoreError as error:
            if not isinstance(error, DamagedError) and not isinstance(error.__cause__, OSError):
                raise
            findings.bad_blobs[digest] = str(error)
            inventory.forget(digest)
    findings.refs = len(refs)
    if store.blobs.durable:
        findings.lost_refs += sorted(name for name in listed - refs.keys() if _is_lost(store, name))
    for name, ref in refs.items():
        if inventory.closure_of(ref) is None:
            findings.bad_refs.append(name)
        if ref and name not in listed and store.refs.get(name):
            findings.unlisted_refs.append(name)
    return findings


def _is_lost(store: Store, name: bytes) -> bool:
    """As against set or removed since the refs were read."""
    try:
        store.refs.get(name)
    except DamagedDatabaseError:
        raise
    except DamagedError:
        return True
    return False
