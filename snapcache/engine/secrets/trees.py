"""Finds a tree's credential files by their names, without a look into its packages."""

from __future__ import annotations

from collections.abc import Sequence

from snapcache.engine.secrets.credential_files import is_credential_file, is_in_package
from snapcache_store.blobs import Blobs
from snapcache_store.digest import Digest
from snapcache_store.errors import UnsafeTreeError
from snapcache_store.trees import FILE, FOLDER, MAX_DEPTH, read_tree

_MOST_REMEMBERED = 100_000
# By a folder's path and digest. A sandbox saves much the same tree again and again.
_remembered: dict[tuple[bytes, Digest], Sequence[tuple[bytes, bytes, int]]] = {}


def credential_files_of(
    blobs: Blobs, tree: Digest, prefix: bytes = b""
) -> Sequence[tuple[bytes, bytes, int]]:
    """Each one's path, digest and size."""
    if (known := _remembered.get((prefix, tree))) is not None:
        return known
    if prefix.count(b"/") > MAX_DEPTH:
        raise UnsafeTreeError(f"a tree is nested deeper than {MAX_DEPTH} folders")
    files: list[tuple[bytes, bytes, int]] = []
    for entry in read_tree(blobs, tree):
        path = prefix + entry.name
        if entry.kind == FILE and is_credential_file(path):
            files.append((path, entry.content, entry.size))
        elif entry.kind == FOLDER and not _holds_none(path + b"/"):
            files += credential_files_of(blobs, entry.digest, path + b"/")
    if len(_remembered) >= _MOST_REMEMBERED:
        _remembered.clear()
    _remembered[prefix, tree] = files
    return files


def _holds_none(folder: bytes) -> bool:
    return is_in_package(folder) or (b"/" + folder).endswith(b"/.git/objects/")
