"""Decides a named snapshot's verdict as it is saved. It reads only the credential files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

from snapcache.engine.secrets.file_values import files_around, values_in
from snapcache.engine.secrets.marks import mark_of
from snapcache.engine.secrets.search import Search, secrets_in
from snapcache.engine.secrets.trees import credential_files_of
from snapcache.engine.secrets.verdict import FINDINGS, Source, fields_of
from snapcache.paths import is_within
from snapcache_store.digest import Digest
from snapcache_store.packing import pack
from snapcache_store.refs import Ref
from snapcache_store.store import Store

MARKS = "secret_marks"


def verdict_on_tree(
    store: Store,
    tree: Digest,
    outside: Iterable[tuple[bytes, Source]],
    *environments: Mapping[bytes, bytes],
) -> dict[str, object]:
    """Fields for the snapshot's note. This process's own variables always count.

    `outside` are the values of credential files that it does not hold.
    """
    sought = [*secrets_in(os.environb, *environments), *outside]
    files = credential_files_of(store.blobs, tree)
    return {
        FINDINGS: list(map(tuple, Search(store.blobs, sought).in_credential_files(files))),
        MARKS: [tuple(mark_of(source.name, text, source.file)) for text, source in sought],
    }


def left_behind(folder: bytes, workspace: bytes) -> Iterator[tuple[bytes, Source]]:
    """A snapshot of `dist` lacks the `.env` that it was built from."""
    for path in files_around(folder, workspace):
        if not is_within(os.path.realpath(os.path.join(workspace, path)), folder):
            yield from values_in([path], workspace)


def without_verdict(ref: Ref) -> Ref:
    """A snapshot's ref as it leaves the store, or enters it."""
    fields = fields_of(ref.note)
    kept = {name: value for name, value in fields.items() if name not in (FINDINGS, MARKS)}
    return ref if len(kept) == len(fields) else Ref(ref.blobs, ref.trees, pack(kept))
