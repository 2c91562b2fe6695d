"""Moves trees between the store and the far side. Each gets only what it lacks."""

from __future__ import annotations

import io
import json
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, takewhile
from typing import Any

from snapcache.errors import SnapcacheError
from snapcache.forks.checkpoints.deltas import Delta, delta_between, tree_of
from snapcache.sandbox.providers.remote.agent import wire
from snapcache.sandbox.providers.remote.link import Channel, Link, Message
from snapcache_store.digest import Digest
from snapcache_store.entries import CHUNK_LIMIT
from snapcache_store.errors import UnsafeTreeError
from snapcache_store.store import Store
from snapcache_store.trees import (
    FILE,
    FOLDER,
    LINK,
    MAX_DEPTH,
    Entry,
    decode_tree,
    encode_tree,
    read_tree,
    walk_tree,
)
from snapcache_store.writer import BlobWriter

# Stands for a content that the far side has no digest for.
_UNNAMED = bytes(32)


class Transfer:
    """The agent's worker and `_files` agree on what it last told us. After a failure both go."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._worker: Channel | None = None
        self._files: Delta = {}
        self._lock = threading.Lock()

    def load(self, store: Store, tree: Digest) -> None:
        with self._using("can't be written") as worker:
            last: set[str] | None = None
            while True:
                sent = _upload(worker, store, tree)
                if worker.call("load", tree.hex()):
                    break
                # Its cache had a damaged object, which it has now dropped.
                if sent == last:
                    raise ValueError("it keeps losing what it is sent")
                last = sent
            self._files = delta_between(store.blobs, None, tree)

    def save(self, store: Store) -> Digest:
        with self._using("can't be read") as worker:
            files = self._files
            for word, *state in worker.call("scan"):
                path = wire.raw(word)
                if state:
                    files[path] = _checked_entry(path, *state)
                else:
                    del files[path]
            contents = {p: e.digest for p, e in files.items() if e and e.kind == FILE}
            lacking = store.blobs.lacking(set(contents.values()))
            with store.blobs.writer() as writer:
                if due := [path for path, digest in contents.items() if digest in lacking]:
                    _download(worker, writer, files, due)
                return tree_of(files, writer)

    @contextmanager
    def _using(self, failing: str) -> Iterator[Channel]:
        with self._lock:
            if not self._worker or self._worker.is_closed:
                self._worker, self._files = self._link.open("trees", Channel), {}
            try:
                yield self._worker
            except BaseException as error:
                self._worker.drop()
                if not isinstance(error, OSError | ValueError | TypeError | KeyError | zlib.error):
                    raise
                raise SnapcacheError(
                    f"the files of the sandbox on {self._link.carrier.place} {failing} "
                    f"({error!s:.200}); mend that, and try again"
                ) from error


def _upload(worker: Channel, store: Store, tree: Digest) -> set[str]:
    """One round for each level of listings that are new there. Returns what was sent."""
    own = {FOLDER + tree.hex()} | _object_names(store, tree)
    sent: set[str] = set()
    trees = [tree.hex()]
    while trees and (names := worker.call("lacking", trees)):
        if not own.issuperset(names):
            raise ValueError("it asks for what is no part of the tree")
        objects = ((name, wire.compressed(_content(store, name))) for name in names)
        list(worker.call_each((["put", rows], body) for rows, body in wire.batches(objects)))
        trees = [name[1:] for name in names if name.startswith(FOLDER) and name not in sent]
        sent.update(names)
    return sent


def _object_names(store: Store, tree: Digest) -> set[str]:
    return {e.kind + e.content.hex() for _, e in walk_tree(store.blobs, tree) if e.kind != LINK}


def _content(store: Store, name: str) -> Iterator[bytes]:
    digest = Digest(bytes.fromhex(name[1:]))
    if name.startswith(FILE):
        yield from store.blobs.stream(digest)
        return
    rows = [
        [wire.text(name), kind, mode, wire.text(content) if kind == LINK else content.hex(), *rest]
        for name, kind, mode, content, *rest in read_tree(store.blobs, digest)
    ]
    yield json.dumps(rows, separators=(",", ":")).encode()


def _checked_entry(path: bytes, kind: str, mode: int, word: str, size: int, mtime: int) -> Entry:
    """By the store's own check of a tree."""
    if path.count(b"/") >= MAX_DEPTH:
        raise UnsafeTreeError(f"a folder is nested deeper than {MAX_DEPTH} folders")
    content = wire.raw(word) if kind == LINK else bytes.fromhex(word) or _UNNAMED
    entry = Entry(path.rpartition(b"/")[2], kind, mode, content, size, mtime)
    decode_tree(encode_tree([entry]))
    return entry


def _download(worker: Channel, writer: BlobWriter, files: Delta, paths: list[bytes]) -> None:
    """Updates the files: a command may have changed or removed one since the scan."""
    worker.call("offer", list(map(wire.text, paths)))
    parts = _parts(worker)
    named: list[tuple[str, int] | None] = []
    for path in paths:
        first, entry = next(parts, None), files.pop(path)
        if not (first and entry):
            raise ValueError("it sent too few files")
        if first[0] == wire.VANISHED:
            named.append(None)
            continue
        pieces = (piece for _, piece in takewhile(lambda p: p[0] > 0, chain([first], parts)))
        digest, size = _add(writer, wire.expanded(pieces))
        files[path] = entry._replace(content=digest, size=size)
        named.append((digest.hex(), size))
    if next(parts, None):
        raise ValueError("it sent too many files")
    worker.call("name", named)


def _parts(worker: Channel) -> Iterator[tuple[int, bytes]]:
    has_more = True

    def calls() -> Iterator[Message]:
        while has_more:
            yield ["more"], b""

    rows: Any
    for rows, body in worker.call_each(calls()):
        has_more = bool(rows)
        for _, size, piece in wire.unbatched(rows, body):
            yield size, piece


def _add(writer: BlobWriter, pieces: Iterator[bytes]) -> tuple[Digest, int]:
    head = b""
    for piece in pieces:
        if len(head := head + piece) > CHUNK_LIMIT:
            return writer.add_stream(io.BufferedReader(_Reader(chain([head], pieces))))
    return writer.add(head), len(head)


class _Reader(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size
