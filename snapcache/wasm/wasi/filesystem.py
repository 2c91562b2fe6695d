"""One tree that holds all of a guest's grants, with copy-on-write in the writable ones.

wasmtime's own WASI shows the host's clock, inode numbers and order of listings, can't bound what
is written, and blocks where no timeout reaches. Here no path of a guest is given to the kernel to
resolve, and every answer is a function of the inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from snapcache.errors import UsageError
from snapcache.wasm.errors import OutputLimitExceededError
from snapcache.wasm.grants import FILE, FOLDER, LINK, Grant
from snapcache.wasm.limits import MAX_FOLDER_DEPTH, MAX_OUTPUT_ENTRIES, exact_size
from snapcache.wasm.wasi.abi import PIECE_SIZE, Errno, RefusedError
from snapcache.wasm.wasi.clock import Clock
from snapcache.wasm.wasi.nodes import Folder, Node, Volume, link_stays_inside, new_node
from snapcache.wasm.wasi.places import Place
from snapcache_store.trees import is_safe_name


class FileSystem:
    """Each name of a file counts in full against `limit`, since it may be written as a copy."""

    def __init__(
        self, grants: Sequence[Grant], limit: int, clock: Clock, check_stop: Callable[[], None]
    ) -> None:
        self.clock = clock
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

    def create(self, place: Place, kind: str, link_text: bytes = b"") -> Node:
        self._check_vacant(place, kind)
        if kind == LINK and not link_stays_inside(link_text, place.folder.depth):
            raise RefusedError(Errno.PERM)
        self._charge(len(link_text), entries=1)
        node = new_node(place.folder, kind, link_text)
        node.accessed_ns = node.modified_ns = self.clock.now_ns
        self._attach(place, node)
        return node

    def link(self, node: Node, place: Place) -> None:
        self._check_vacant(place, FILE)
        if place.folder.volume is not node.volume:
            raise RefusedError(Errno.XDEV)
        if node.kind == FOLDER:
            raise RefusedError(Errno.PERM)
        self._check_move(node, place.folder.depth)
        self._copy_up(node)
        self._charge(node.size, entries=1)
        node.names += 1
        self._attach(place, node)

    def remove(self, place: Place) -> None:
        node = self._movable(place)
        if isinstance(node, Folder) and node.listing():
            raise RefusedError(Errno.NOTEMPTY)
        self._detach(place)
        node.names -= 1
        node.changed_ns = self.clock.now_ns
        if node.names:
            self._charge(-node.size, entries=-1)
        self._release_if_unused(node)

    def rename(self, old: Place, new: Place) -> None:
        if not (old.name and new.name):
            raise RefusedError(Errno.BUSY)
        node = self._movable(old)
        self._check_destination(new, node.kind)
        if new.folder.volume is not node.volume:
            raise RefusedError(Errno.XDEV)
        if new.has_slash and node.kind != FOLDER:
            raise RefusedError(Errno.NOTDIR)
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
        self._detach(old)
        self._attach(new, node)

    def write(self, node: Node, offset: int, data: bytes) -> None:
        self._copy_up(node)
        end = offset + len(data)
        if offset > node.size:
            self.resize(node, offset)
        if end > node.size:
            self._charge_growth(node, end)
            node.size = end
        node.data[offset:end] = data
        self._note_modified(node)

    def resize(self, node: Node, size: int) -> None:
        if node.origin is not None:
            node.size = min(node.size, size)  # What is cut off need not be read.
            self._copy_up(node)
        self._charge_growth(node, size)
        del node.data[size:]
        while (missing := size - len(node.data)) > 0:
            self._check_stop()
            node.data += bytes(min(missing, PIECE_SIZE))
        node.size = size
        self._note_modified(node)

    def set_times(self, node: Node, accessed_ns: int | None, modified_ns: int | None) -> None:
        if not node.volume.writable:
            raise RefusedError(Errno.ROFS)
        if modified_ns is not None:
            if node.kind != FOLDER:
                # It becomes an output, so that a hard link from elsewhere keeps its time.
                self._copy_up(node)
            node.modified_ns, node.was_dated = modified_ns, True
        if accessed_ns is not None:
            node.accessed_ns = accessed_ns
        if (accessed_ns, modified_ns) != (None, None):
            node.changed_ns = self.clock.now_ns

    def closed(self, node: Node) -> None:
        node.opened -= 1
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

    def _check_vacant(self, place: Place, kind: str) -> None:
        if place.node:
            raise RefusedError(Errno.EXIST)
        if place.has_slash and kind != FOLDER:
            raise RefusedError(Errno.NOENT)
        self._check_destination(place, kind)

    def _check_destination(self, place: Place, kind: str) -> None:
        folder = place.folder
        if not folder.volume.writable:
            raise RefusedError(Errno.ROFS)
        if not folder.names:
            raise RefusedError(Errno.NOENT)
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

    def _attach(self, place: Place, node: Node) -> None:
        place.folder.children[place.name] = node
        if isinstance(node, Folder):
            node.parent = place.folder
        node.changed_ns = self.clock.now_ns
        self._note_modified(place.folder)

    def _detach(self, place: Place) -> None:
        node = place.folder.children.pop(place.name)
        if isinstance(node, Folder):
            node.parent = None
        place.folder.note_removal(place.name)
        self._note_modified(place.folder)

    def _note_modified(self, node: Node) -> None:
        node.modified_ns = node.changed_ns = self.clock.now_ns
        node.kept_from = None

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
        node.kept_from, node.origin = node.origin, None

    def _release_if_unused(self, node: Node) -> None:
        if not node.names and node.origin is None and not node.opened:
            self._charge(-node.size, entries=-1)

    def _charge_growth(self, node: Node, size: int) -> None:
        self._charge((size - node.size) * max(node.names, 1))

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
