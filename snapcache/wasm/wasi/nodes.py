"""The files, folders and links that a guest sees. A source is asked only when it must be."""

from __future__ import annotations

from snapcache.wasm.grants import FILE, FOLDER, LINK, Grant, Info
from snapcache.wasm.wasi.abi import START_OF_TIME_NS


class Volume:
    """One grant, or the read-only folders that lead to the grants."""

    def __init__(self, grant: Grant) -> None:
        self.guest, self.source, self.writable = grant
        self.removed: dict[bytes, str] = {}  # the source's paths that have gone, with their kinds


class Node:
    """`origin` is its path in the source, for as long as it is unchanged and in place."""

    __slots__ = (
        "accessed_ns",
        "changed_ns",
        "data",
        "inode",
        "kept_from",
        "kind",
        "mode",
        "modified_ns",
        "names",
        "opened",
        "origin",
        "size",
        "volume",
        "was_dated",
    )

    def __init__(self, volume: Volume, kind: str) -> None:
        self.volume = volume
        self.kind = kind
        self.origin: bytes | None = None
        self.kept_from: bytes | None = None  # its former origin, while it has the same bytes
        self.data = bytearray()  # a link's text, or the bytes of a file that has no origin
        self.size = 0
        self.mode: int | None = None
        self.inode = 0
        self.opened = 0
        self.was_dated = False  # The guest has set its mtime.
        self.names = 1  # its hard links; 0 once it is removed
        self.accessed_ns = self.modified_ns = self.changed_ns = START_OF_TIME_NS

    def read(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        if size <= 0:
            return b""
        if self.origin is not None and self.volume.source:
            return self.volume.source.read(self.origin, offset, size)
        return bytes(memoryview(self.data)[offset : offset + size])


class Folder(Node):
    __slots__ = ("_adopted", "children", "is_pinned", "listed_inodes", "parent")

    def __init__(self, volume: Volume, parent: Folder | None) -> None:
        super().__init__(volume, FOLDER)
        self.parent = parent  # None once it is removed
        self.children: dict[bytes, Node] = {}  # those made, and those looked up so far
        self._adopted: dict[bytes, str] = {}  # names for which the source is asked no more
        self.listed_inodes: dict[bytes, int] = {}  # of names listed before they were looked up
        self.is_pinned = False  # It is a grant or leads to one, so it stays where it is.

    @property
    def depth(self) -> int:
        """How far it is below the top of its volume."""
        depth, folder = 0, self
        while folder.parent and folder.parent.volume is self.volume:
            depth, folder = depth + 1, folder.parent
        return depth

    def is_within(self, node: Node) -> bool:
        folder: Folder | None = self
        while folder and folder is not node:
            folder = folder.parent
        return folder is node

    def child(self, name: bytes) -> Node | None:
        is_known = name in self.children or name in self._adopted
        if not is_known and self.origin is not None and self.volume.source:
            path = join(self.origin, name)
            if info := self.volume.source.look(path):
                self.children[name] = self._adopt(path, info)
                self.children[name].inode = self.listed_inodes.pop(name, 0)
                self._adopted[name] = info.kind
        return self.children.get(name)

    def listing(self) -> list[tuple[bytes, str]]:
        """Names and kinds, sorted."""
        kinds = {}
        if self.origin is not None and self.volume.source:
            listed = self.volume.source.list(self.origin)
            kinds = {name: kind for name, kind in listed.items() if name not in self._adopted}
        return sorted((kinds | {name: node.kind for name, node in self.children.items()}).items())

    def note_removal(self, name: bytes) -> None:
        if self.origin is not None and name in self._adopted:
            self.volume.removed[join(self.origin, name)] = self._adopted[name]

    def _adopt(self, path: bytes, info: Info) -> Node:
        node = new_node(self, info.kind, info.link_text)
        node.origin = path
        if info.kind == FILE:
            node.size, node.mode = info.size, info.mode
        return node


def new_node(parent: Folder, kind: str, link_text: bytes = b"") -> Node:
    if kind == FOLDER:
        return Folder(parent.volume, parent)
    node = Node(parent.volume, kind)
    if kind == LINK:
        node.data, node.size = bytearray(link_text), len(link_text)
    return node


def join(folder: bytes, name: bytes) -> bytes:
    return folder + b"/" + name if folder else name


def link_stays_inside(text: bytes, depth: int) -> bool:
    """For a link in a folder `depth` below the top of its grant.

    `..` is taken only at the start: after a name, which may be another link, it could be anywhere.
    """
    names = [name for name in text.split(b"/") if name not in (b"", b".")]
    climbs = names.count(b"..")
    return not text.startswith(b"/") and climbs <= depth and b".." not in names[climbs:]
