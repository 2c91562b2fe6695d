"""One tree that holds all of a guest's grants, with copy-on-write in the writable ones.

wasmtime's own WASI shows the host's clock, inode numbers and order of listings, can't bound what
is written, and blocks where no timeout reaches. Here no path of a guest is given to the kernel to
resolve, and every answer is a function of the inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from snapcache.errors import UsageError
from snapcache.wasm.errors import OutputLimitExceededError
from snapcache.wasm.grants import FILE, FOLDER, LINK, Grant
from snapcache.wasm.limits import MAX_FOLDER_DEPTH, MAX_OUTPUT_ENTRIES, exact_size
from snapcache.wasm.wasi.abi import PIECE_SIZE, Errno, RefusedError
from snapcache.wasm.wasi.nodes import Folder, Node, Volume, link_stays_inside, new_node
from snapcache_store.trees import MAX_NAME, is_safe_name

_MAX_LINKS_FOLLOWED = 40


class Place(NamedTuple):
    """Where a path leads. `name` is empty if the path ends in `.` or `..`."""

    folder: Folder
    name: bytes
    node: Node | None
    must_be_folder: bool = False

    def existing(self) -> Node:
        if self.node is None:
            raise RefusedError(Errno.NOENT)
        return self.node


class FileSystem:
    def __init__(self, grants: Sequence[Grant], limit: int, check_stop: Callable[[], None]) -> None:
        self.root = Folder(Volume(Grant(b"/")), None)
        self.root.is_pinned = True
        self._limit = limit
        self._check_stop = check_stop
        self._bytes = self._entries = self._inodes = 0
        # Outer grants first, so that an inner one hides what the outer has at its place.
        tops = {grant.guest: self._graft(grant) for grant in sorted(grants, key=lambda g: g.guest)}
        if len(tops) < len(grants):
            raise UsageError("two folders are granted at one guest path; give each its own")
        self.tops = [tops[grant.guest] for grant in grants]

    def inode(self, node: Node) -> int:
        """Numbered in the order that the guest asks, which no other file can affect."""
        if not node.inode:
            node.inode = self._inodes = self._inodes + 1
        return node.inode

    def inode_in(self, folder: Folder, name: bytes) -> int:
        """For a listing, which must not make an input of every file in it."""
        if name in (b".", b".."):
            return self.inode(folder if name == b"." else folder.parent or folder)
        if name in folder.children:
            return self.inode(folder.children[name])
        if name not in folder.listed_inodes:
            folder.listed_inodes[name] = self._inodes = self._inodes + 1
        return folder.listed_inodes[name]

    def resolve(self, start: Folder, path: bytes, *, follow: bool) -> Place:
        pending = _reversed_names(path)
        must_be_folder = path.endswith(b"/")
        folder, links = start, 0
        while pending:
            self._check_stop()
            name = pending.pop()
            if name == b"..":
                if folder.parent is None:
                    raise RefusedError(Errno.NOTCAPABLE)
                folder = folder.parent
            elif name != b".":
                if len(name) > MAX_NAME:
                    raise RefusedError(Errno.NAMETOOLONG)
                node = folder.child(name)
                if node and node.kind == LINK and (pending or follow):
                    if (links := links + 1) > _MAX_LINKS_FOLLOWED:
                        raise RefusedError(Errno.LOOP)
                    pending += _reversed_names(bytes(node.data))
                elif node and node.kind != FOLDER and (pending or must_be_folder):
                    raise RefusedError(Errno.NOTDIR)
                elif not pending:
                    return Place(folder, name, node, must_be_folder)
                elif isinstance(node, Folder):
                    folder = node
                else:
                    raise RefusedError(Errno.NOENT)
        return Place(folder, b"", folder)

    def create(self, place: Place, kind: str, link_text: bytes = b"") -> Node:
        if place.node:
            raise RefusedError(Errno.EXIST)
        self._check_destination(place, kind)
        if kind == LINK and not link_stays_inside(link_text, place.folder.depth):
            raise RefusedError(Errno.PERM)
        self._charge(len(link_text), entries=1)
        node = place.folder.children[place.name] = new_node(place.folder, kind, link_text)
        return node

    def remove(self, place: Place) -> None:
        node = self._movable(place)
        if isinstance(node, Folder) and node.listing():
            raise RefusedError(Errno.NOTEMPTY)
        self._detach(place.folder, place.name)
        self._release_if_unused(node)

    def rename(self, old: Place, new: Place) -> None:
        node = self._movable(old)
        self._check_destination(new, node.kind)
        if new.folder.volume is not node.volume:
            raise RefusedError(Errno.XDEV)
        if new.node is node:
            return
        if new.folder.is_within(node):
            raise RefusedError(Errno.INVAL)
        if new.node and old.folder.is_within(new.node):
            raise RefusedError(Errno.NOTEMPTY)
        if new.node and (new.node.kind == FOLDER) != (node.kind == FOLDER):
            raise RefusedError(Errno.NOTDIR if node.kind == FOLDER else Errno.ISDIR)
        self._check_move(node, new.folder.depth)
        if new.node:
            self.remove(new)
        self._copy_up(node)
        self._detach(old.folder, old.name)
        new.folder.children[new.name], node.parent = node, new.folder

    def write(self, node: Node, offset: int, data: bytes) -> None:
        self._copy_up(node)
        end = offset + len(data)
        if offset > node.size:
            self.resize(node, offset)
        if end > node.size:
            self._charge(end - node.size)
            node.size = end
        node.data[offset:end] = data

    def resize(self, node: Node, size: int) -> None:
        if node.origin is not None:
            node.size = min(node.size, size)  # What is cut off need not be read.
            self._copy_up(node)
        self._charge(size - node.size)
        del node.data[size:]
        while (missing := size - len(node.data)) > 0:
            self._check_stop()
            node.data += bytes(min(missing, PIECE_SIZE))
        node.size = size

    def closed(self, node: Node) -> None:
        node.opened -= 1
        if node is not self.root:
            self._release_if_unused(node)

    def _graft(self, grant: Grant) -> Folder:
        names = grant.guest.split(b"/")[1:] if grant.guest != b"/" else []
        if not grant.guest.startswith(b"/") or not all(map(is_safe_name, names)):
            raise UsageError(f"the guest path {grant.guest!r} must be absolute and plain")
        top = Folder(Volume(grant), None)
        top.origin, top.is_pinned = b"" if grant.source else None, True
        if not names:
            self.root = top
            return top
        folder = self.root
        for name in names[:-1]:
            child = folder.child(name)
            if not isinstance(child, Folder):
                child = folder.children[name] = Folder(Volume(Grant(b"")), folder)
            folder = child
            folder.is_pinned = True
        folder.children[names[-1]], top.parent = top, folder
        return top

    def _check_destination(self, place: Place, kind: str) -> None:
        folder = place.folder
        if not folder.volume.writable:
            raise RefusedError(Errno.ROFS)
        if folder.parent is None and folder is not self.root:
            raise RefusedError(Errno.NOENT)
        if place.must_be_folder and kind != FOLDER:
            raise RefusedError(Errno.NOTDIR)
        if kind == FOLDER and folder.depth >= MAX_FOLDER_DEPTH:
            raise RefusedError(Errno.NAMETOOLONG)

    def _movable(self, place: Place) -> Node:
        node = place.existing()
        if isinstance(node, Folder) and node.is_pinned:
            raise RefusedError(Errno.BUSY)
        if not place.name:
            raise RefusedError(Errno.INVAL)
        if not node.volume.writable:
            raise RefusedError(Errno.ROFS)
        return node

    def _detach(self, folder: Folder, name: bytes) -> None:
        folder.children.pop(name).parent = None
        folder.note_removal(name)

    def _check_move(self, node: Node, depth: int) -> None:
        """Whether a node may stand in a folder of that depth."""
        self._check_stop()
        if node.kind == LINK and not link_stays_inside(bytes(node.data), depth):
            raise RefusedError(Errno.PERM)
        if isinstance(node, Folder):
            if depth >= MAX_FOLDER_DEPTH:
                raise RefusedError(Errno.NAMETOOLONG)
            for name, _ in node.listing():
                if child := node.child(name):
                    self._check_move(child, depth + 1)

    def _copy_up(self, node: Node) -> None:
        """Part a node from the source. `_check_move` has loaded all that is below a folder."""
        if node.origin is None:
            return
        self._charge(node.size, entries=1)
        if isinstance(node, Folder):
            for name, child in node.children.items():
                self._copy_up(child)
                node.note_removal(name)
        elif node.kind == FILE:
            for offset in range(0, node.size, PIECE_SIZE):
                self._check_stop()
                node.data += node.read(offset, PIECE_SIZE)
            node.size = len(node.data)
        node.origin = None

    def _release_if_unused(self, node: Node) -> None:
        if node.parent is None and node.origin is None and not node.opened:
            self._charge(-node.size, entries=-1)

    def _charge(self, size: int, entries: int = 0) -> None:
        self._bytes += size
        self._entries += entries
        if self._bytes > self._limit:
            raise OutputLimitExceededError(
                self._limit,
                f"the guest wrote more than {exact_size(self._limit)} of files; raise --max-output",
            )
        if self._entries > MAX_OUTPUT_ENTRIES:
            raise OutputLimitExceededError(
                MAX_OUTPUT_ENTRIES, f"the guest made more than {MAX_OUTPUT_ENTRIES:,} files"
            )


def _reversed_names(path: bytes) -> list[bytes]:
    """An absolute path, or the text of an absolute link, would name something of the host's."""
    if path.startswith(b"/"):
        raise RefusedError(Errno.NOTCAPABLE)
    return [name for name in reversed(path.split(b"/")) if name]
