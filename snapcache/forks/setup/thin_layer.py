"""Makes the thin layer that fits a step's snapshot to this checkout."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

from snapcache.capture.tools import bytecode, packages, plug_and_play
from snapcache.forks.setup.git_edits import with_edits
from snapcache.forks.setup.steps import GIT_CONFIG, GIT_EDITS, Installed
from snapcache.records.record import Record
from snapcache.records.roots import Roots
from snapcache.records.terms import roots_in
from snapcache_store.blobs import Blobs
from snapcache_store.digest import Digest
from snapcache_store.trees import FILE, FOLDER, LINK, Entry, encode_tree, read_tree, walk_tree
from snapcache_store.writer import BlobWriter

_RECORD = b".dist-info/RECORD"


def thin_tree(
    blobs: Blobs, record: Record, installed: Installed, new: Roots, base: bytes
) -> Digest | None:
    """None if nothing differs. `base` has the .git/config that the record has observed."""
    assert record.snapshot
    old, snapshot = roots_in(record), _Snapshot(blobs, record.snapshot)
    contents: dict[bytes, bytes] = {}
    with blobs.writer() as writer:
        if old.left_for(new):
            for path in installed.holders:
                if (text := snapshot.read(path)) != (moved := _moved(path, text, old, new)):
                    contents[path] = moved
            contents |= _renewed_records(snapshot, contents, new.workspace)
        entries = {
            path: _entry(writer, snapshot.entry(path), text) for path, text in contents.items()
        }
        for path, entry in snapshot.walk(
            installed.compiled if old.workspace != new.workspace else ()
        ):
            if entry.kind == FILE and path.endswith(bytecode.ENDING):
                data = blobs.get(entry.digest)
                if (moved := bytecode.moved_bytecode(data, old.workspace, new.workspace)) != data:
                    entries[path] = _entry(writer, entry, moved)
        if edits := record.details.get(GIT_EDITS):
            with open(base + b"/" + GIT_CONFIG, "rb") as file:
                status, text = os.fstat(file.fileno()), with_edits(file.read(), edits, old, new)
            config = Entry(b"config", FILE, status.st_mode & 0o777, b"", 0, status.st_mtime_ns)
            entries[GIT_CONFIG] = _entry(writer, config, text)
        return _tree_of(entries, snapshot, writer) if entries else None


def _moved(path: bytes, text: bytes, old: Roots, new: Roots) -> bytes:
    folder, name = os.path.split(path)
    if name in plug_and_play.MAPS:
        there, here = (os.path.join(roots.workspace, folder) for roots in (old, new))
        return plug_and_play.moved_map(text, there, here, lambda archive: old.moved(archive, new))
    return old.moved(text, new)


def _renewed_records(
    snapshot: _Snapshot, contents: Mapping[bytes, bytes], workspace: bytes
) -> dict[bytes, bytes]:
    """Each wheel's list of files holds the hashes of its scripts."""
    venvs = {path.partition(b".venv/")[0] + b".venv" for path in contents if b".venv/" in path}
    versions = [path for venv in venvs for path in snapshot.children(venv + b"/lib")]
    renewed, placed = {}, {workspace + b"/" + path: text for path, text in contents.items()}
    for folder in (version + b"/site-packages" for version in versions):
        for path in (child + b"/RECORD" for child in snapshot.children(folder)):
            text = contents.get(path) or (snapshot.read(path) if path.endswith(_RECORD) else b"")
            if (
                changed := packages.with_new_hashes(text, workspace + b"/" + folder, placed)
            ) != text:
                renewed[path] = changed
    return renewed


def _entry(writer: BlobWriter, old: Entry | None, content: bytes) -> Entry:
    assert old
    if old.kind == LINK:
        return old._replace(content=content)
    return old._replace(content=writer.add(content), size=len(content))


def _tree_of(entries: Mapping[bytes, Entry], snapshot: _Snapshot, writer: BlobWriter) -> Digest:
    """Its folders are as in the snapshot, since an overlay shows the topmost."""
    folders: dict[bytes, list[Entry]] = {b"": []}
    for path, entry in entries.items():
        folders.setdefault(folder := os.path.dirname(path), []).append(entry)
        while (folder := os.path.dirname(folder)) not in folders:
            folders[folder] = []
    for path in sorted(folders, reverse=True)[:-1]:
        like = snapshot.entry(path) or Entry(os.path.basename(path), FOLDER, 0o755, b"")
        folders[os.path.dirname(path)].append(
            like._replace(content=writer.add(encode_tree(folders[path])))
        )
    return writer.add(encode_tree(folders[b""]))


class _Snapshot:
    def __init__(self, blobs: Blobs, tree: Digest) -> None:
        self._blobs = blobs
        self._folders = {b"": {entry.name: entry for entry in read_tree(blobs, tree)}}

    def entry(self, path: bytes) -> Entry | None:
        folder, name = os.path.split(path)
        return self._entries(folder).get(name)

    def children(self, folder: bytes) -> list[bytes]:
        return [folder + b"/" + name for name in self._entries(folder)]

    def read(self, path: bytes) -> bytes:
        entry = self.entry(path)
        if entry is None or entry.kind == FOLDER:
            return b""
        return entry.content if entry.kind == LINK else self._blobs.get(entry.digest)

    def walk(self, tops: Iterable[bytes]) -> Iterator[tuple[bytes, Entry]]:
        for top in tops:
            if (entry := self.entry(top)) and entry.kind == FOLDER:
                yield from walk_tree(self._blobs, entry.digest, top + b"/")

    def _entries(self, folder: bytes) -> dict[bytes, Entry]:
        if folder not in self._folders:
            entry = self.entry(folder)
            found = read_tree(self._blobs, entry.digest) if entry and entry.kind == FOLDER else ()
            self._folders[folder] = {child.name: child for child in found}
        return self._folders[folder]
