"""The nodes of a memory tree, and their way from and to the store."""

from __future__ import annotations

from dataclasses import dataclass

from snapcache_store.blobs import Blobs
from snapcache_store.digest import Digest
from snapcache_store.trees import FILE, FOLDER, Entry, encode_tree, read_tree
from snapcache_store.writer import BlobWriter


@dataclass(slots=True, eq=False)
class Node:
    kind: str
    mode: int
    content: bytes = b""  # as in a tree's entry; empty while the store lacks it
    size: int = 0
    mtime_ns: int = 0
    data: bytes | bytearray = b""  # of a file that the store lacks
    children: dict[bytes, Node] | None = None  # None until they are read from the store
    mark: object = None


def loaded(blobs: Blobs, tree: Digest) -> dict[bytes, Node]:
    return {entry.name: Node(*entry[1:]) for entry in read_tree(blobs, tree)}


def save_folder_node(folder: Node, writer: BlobWriter) -> Digest:
    """Stores only what has changed. The nodes stay as they are, since forks may share them."""
    if folder.content:
        return Digest(folder.content)
    entries = []
    for name, node in (folder.children or {}).items():
        content = node.content
        if node.kind == FOLDER:
            content = save_folder_node(node, writer)
        elif node.kind == FILE and not content:
            content = writer.add(bytes(node.data))
        entries.append(Entry(name, node.kind, node.mode, content, node.size, node.mtime_ns))
    return writer.add(encode_tree(entries))
