"""The memory provider's storage: a copy-on-write tree over the store. It fails as Linux does."""

from __future__ import annotations

import errno
import os
import stat
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from snapcache.sandbox.providers.memory_nodes import Node, loaded, save_folder_node
from snapcache.sandbox.providers.paths import failure
from snapcache_store.digest import Digest, digest_bytes
from snapcache_store.files import current_umask
from snapcache_store.store import Store
from snapcache_store.trees import FILE, FOLDER, LINK, MAX_LINK_TEXT, MAX_NAME

_FORMATS = {FILE: stat.S_IFREG, FOLDER: stat.S_IFDIR, LINK: stat.S_IFLNK}

StoreOpener = Callable[[], AbstractContextManager[Store]]


class MemoryTree:
    """Changes stay in RAM until they are saved. The owner keeps `tree` from being collected.

    Paths are relative and lead through no link; the top is b"". Modes are kept, not enforced.
    """

    def __init__(self, open_store: StoreOpener, tree: Digest) -> None:
        self.lock = threading.RLock()
        self._open_store = open_store
        self._top = Node(FOLDER, 0o755, tree)
        # Only nodes that bear this mark may be changed in place. Others may be shared.
        self._mark = object()
        self._umask = current_umask()
        self._last_blob = (b"", b"")

    @property
    def is_changed(self) -> bool:
        return not self._top.content

    def fork(self) -> MemoryTree:
        """Costs the same whatever the tree holds."""
        with self.lock:
            twin = MemoryTree(self._open_store, Digest(b""))
            twin._top, self._mark = self._top, object()
            return twin

    def save(self, store: Store) -> Digest:
        with self.lock, store.blobs.writer() as writer:
            return save_folder_node(self._top, writer)

    def rebase(self, tree: Digest) -> None:
        """Free what is in RAM, now that `tree` holds it."""
        with self.lock:
            self._top = Node(FOLDER, self._top.mode, tree, mtime_ns=self._top.mtime_ns)

    def states(self) -> dict[bytes, tuple[str, int, bytes | None]]:
        """By path: the kind, the mode, and a file's digest or a link's text."""
        found = {}
        with self.lock:
            pending = [(b"", self._top)]
            while pending:
                prefix, folder = pending.pop()
                for name, node in self._children(folder).items():
                    content = None
                    if node.kind == FOLDER:
                        pending.append((prefix + name + b"/", node))
                    else:
                        content = node.content or digest_bytes(memoryview(node.data))
                    found[prefix + name] = (node.kind, node.mode, content)
        return found

    def lstat(self, path: bytes) -> os.stat_result:
        with self.lock:
            node = self._existing(path)
            size = len(node.content) if node.kind == LINK else node.size
            seconds = node.mtime_ns // 10**9
            fields = (_FORMATS[node.kind] | node.mode, 0, 0, 1, 0, 0, size, *[seconds] * 3)
            return os.stat_result(fields, {"st_mtime_ns": node.mtime_ns})

    def readlink(self, path: bytes) -> bytes:
        with self.lock:
            node = self._existing(path)
            _require(node.kind == LINK, errno.EINVAL)
            return node.content

    def listdir(self, path: bytes) -> Sequence[bytes]:
        with self.lock:
            return list(self._children(self._existing(path)))

    def read(self, path: bytes, offset: int, size: int) -> bytes:
        with self.lock:
            return bytes(self._bytes_of(self._existing(path))[offset : offset + size])

    def write(self, path: bytes, data: bytes, *, append: bool) -> None:
        with self.lock:
            if (found := self._find(path)) is None:
                self._link(path, Node(FILE, 0o666 & ~self._umask))
            _require(found is None or found.kind == FILE, errno.EISDIR)
            earlier = self._bytes_of(found) if found and append else b""
            node = self._own(path)
            node.data = earlier if node is found and append else bytearray(earlier)
            node.data += data
            node.content, node.size, node.mtime_ns = b"", len(node.data), time.time_ns()

    def mkdir(self, path: bytes) -> None:
        self._create(path, Node(FOLDER, 0o777 & ~self._umask, children={}))

    def symlink(self, text: bytes, path: bytes) -> None:
        _require(bool(text), errno.ENOENT)
        _require(len(text) <= MAX_LINK_TEXT, errno.ENAMETOOLONG)
        self._create(path, Node(LINK, 0o777, text))

    def chmod(self, path: bytes, mode: int) -> None:
        with self.lock:
            self._existing(path)
            self._own(path).mode = mode

    def unlink(self, path: bytes) -> None:
        with self.lock:
            _require(self._existing(path).kind != FOLDER, errno.EISDIR)
            self._link(path, None)

    def rmdir(self, path: bytes) -> None:
        with self.lock:
            _require(not self.listdir(path), errno.ENOTEMPTY)
            self._link(path, None)

    def rename(self, source: bytes, target: bytes) -> None:
        with self.lock:
            node, replaced = self._existing(source), self._find(target)
            _require(not target.startswith(source + b"/"), errno.EINVAL)
            _require(not source.startswith(target + b"/"), errno.ENOTEMPTY)
            if source == target:
                return
            if replaced and node.kind == FOLDER:
                _require(not self._children(replaced), errno.ENOTEMPTY)
            elif replaced:
                _require(replaced.kind != FOLDER, errno.EISDIR)
            self._link(source, None)
            self._link(target, node)

    def _create(self, path: bytes, node: Node) -> None:
        with self.lock:
            _require(self._find(path) is None, errno.EEXIST)
            node.mtime_ns = time.time_ns()
            self._link(path, node)

    def _find(self, path: bytes) -> Node | None:
        """None if only the last name is missing."""
        node: Node | None = self._top
        for name in path.split(b"/") if path else ():
            if node is None:
                raise failure(errno.ENOENT)
            children = self._children(node)
            _require(len(name) <= MAX_NAME, errno.ENAMETOOLONG)
            node = children.get(name)
        return node

    def _existing(self, path: bytes) -> Node:
        if node := self._find(path):
            return node
        raise failure(errno.ENOENT)

    def _own(self, path: bytes) -> Node:
        """The node at a path, with it and the folders above it parted from every fork."""
        node = self._top = self._owned(self._top)
        for name in path.split(b"/") if path else ():
            children = self._children(node)
            node = children[name] = self._owned(children[name])
        return node

    def _owned(self, node: Node) -> Node:
        if node.mark is self._mark:
            return node
        own = Node(node.kind, node.mode, node.content, node.size, node.mtime_ns, mark=self._mark)
        own.data = bytearray(node.data)
        if node.kind == FOLDER:
            own.children, own.content = dict(self._children(node)), b""
        return own

    def _link(self, path: bytes, node: Node | None) -> None:
        parent, _, name = path.rpartition(b"/")
        folder = self._own(parent)
        folder.mtime_ns = time.time_ns()
        if node:
            self._children(folder)[name] = node
        else:
            del self._children(folder)[name]

    def _children(self, node: Node) -> dict[bytes, Node]:
        _require(node.kind == FOLDER, errno.ENOTDIR)
        if node.children is None:
            with self._open_store() as store:
                node.children = loaded(store.blobs, Digest(node.content))
        return node.children

    def _bytes_of(self, node: Node) -> bytes | bytearray:
        _require(node.kind == FILE, errno.EISDIR)
        if not node.content:
            return node.data
        # Files are read in pieces, one file after another.
        if self._last_blob[0] != node.content:
            with self._open_store() as store:
                self._last_blob = (node.content, store.blobs.get(Digest(node.content)))
        return self._last_blob[1]


def _require(condition: bool, number: int) -> None:
    if not condition:
        raise failure(number)
