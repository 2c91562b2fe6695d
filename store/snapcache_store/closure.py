"""The closure of a ref: every blob, tree and chunk that it keeps alive."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

from snapcache_store.digest import Digest
from snapcache_store.errors import UnsafeTreeError
from snapcache_store.refs import Ref
from snapcache_store.trees import FILE, FOLDER, TreeSource, measure_tree, read_tree


class Source(TreeSource, Protocol):
    """A store's blobs, or a pack's."""

    def describe(self, digest: Digest) -> tuple[int, list[Digest]]: ...


def closure(blobs: Source, ref: Ref) -> Iterator[Digest]:
    """Each digest once, and after all that it names.

    Trees are read and held to their limits; other blobs need only have an entry of the right
    size. Raises DamagedError, so running it to its end shows that a ref is safe to set.
    """
    sizes: dict[Digest, int] = {}
    # Apart from `sizes`: a file may hold the very bytes of a tree.
    walked: set[Digest] = set()

    def of_blob(digest: Digest) -> Iterator[Digest]:
        if digest not in sizes:
            sizes[digest], chunks = blobs.describe(digest)
            for chunk in chunks:
                if chunk not in sizes:
                    sizes[chunk] = blobs.describe(chunk)[0]
                    yield chunk
            yield digest

    def of_tree(tree: Digest) -> Iterator[Digest]:
        if tree in walked:
            return
        walked.add(tree)
        for entry in read_tree(blobs, tree):
            if entry.kind == FOLDER:
                yield from of_tree(entry.digest)
            elif entry.kind == FILE:
                yield from of_blob(entry.digest)
                if sizes[entry.digest] != entry.size:
                    raise UnsafeTreeError(f"a tree states the wrong size for {entry.name!r}")
        yield from of_blob(tree)

    for tree in ref.trees:
        measure_tree(blobs, tree)
    for digest in ref.blobs:
        yield from of_blob(digest)
    for tree in ref.trees:
        yield from of_tree(tree)
