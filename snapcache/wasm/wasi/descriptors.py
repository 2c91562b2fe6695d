"""A guest's open files."""

from __future__ import annotations

from snapcache.wasm.grants import FOLDER
from snapcache.wasm.limits import MAX_LISTED_ENTRIES, MAX_OPEN_FILES
from snapcache.wasm.wasi import rights
from snapcache.wasm.wasi.abi import Errno, RefusedError
from snapcache.wasm.wasi.filesystem import FileSystem
from snapcache.wasm.wasi.nodes import Folder, Node

STDIN, STDOUT, STDERR = range(3)


class Descriptor:
    """`target` is a node, or the number of a standard stream."""

    def __init__(self, target: Node | int, *, readable: bool, writable: bool, flags: int = 0):
        self.target = target
        self.readable = readable
        self.writable = writable
        self.flags = flags
        self.offset = 0
        # Rights that the guest has given up: its own, and those of what is opened through it.
        self.dropped = self.withheld = 0
        self.preopened_as: bytes | None = None
        # Names, kinds and inodes, kept so that removing files while listing them skips none.
        self.listing: list[tuple[bytes, str, int]] = []

    @property
    def rights(self) -> int:
        if isinstance(self.target, Folder):
            return rights.OF_FOLDER & ~self.dropped
        held = rights.OF_FILE if isinstance(self.target, Node) else rights.OF_STREAM
        unasked = (0 if self.readable else rights.READ) | (0 if self.writable else rights.WRITE)
        return held & ~unasked & ~self.dropped

    @property
    def inherited_rights(self) -> int:
        return rights.ALL & ~self.withheld

    def keep_rights(self, own: int, inherited: int) -> None:
        if own & ~self.rights or inherited & ~self.inherited_rights:
            raise RefusedError(Errno.NOTCAPABLE)
        if own & rights.SEEK:
            own |= rights.TELL  # The one implies the other.
        self.dropped |= self.rights & ~own
        self.withheld = rights.ALL & ~inherited


class Descriptors:
    """Each grant is preopened, in order, from 3."""

    def __init__(self, files: FileSystem) -> None:
        self._files = files
        self._table: dict[int, Descriptor] = {}
        for stream in (STDIN, STDOUT, STDERR):
            self.add(Descriptor(stream, readable=stream == STDIN, writable=stream != STDIN))
        for top in files.tops:
            self._preopen(top)

    def preopen_root(self) -> None:
        """`/` follows the grants, unless it is one."""
        if self._files.root not in self._files.tops:
            self._preopen(self._files.root)

    def get(self, number: int, needs: int = 0) -> Descriptor:
        """`needs` are rights that the guest must not have given up."""
        if number not in self._table:
            raise RefusedError(Errno.BADF)
        if self._table[number].dropped & needs:
            raise RefusedError(Errno.NOTCAPABLE)
        return self._table[number]

    def folder(self, number: int, needs: int) -> Folder:
        target = self.get(number, needs).target
        if not isinstance(target, Folder):
            raise RefusedError(Errno.NOTDIR)
        return target

    def listing(self, number: int, *, afresh: bool) -> list[tuple[bytes, str, int]]:
        folder, descriptor = self.folder(number, rights.LIST), self.get(number)
        if afresh or not descriptor.listing:
            descriptor.listing = []
            entries = [(b".", FOLDER), (b"..", FOLDER), *folder.listing()]
            held = sum(len(other.listing) for other in self._table.values())
            if held + len(entries) > MAX_LISTED_ENTRIES:
                raise RefusedError(Errno.NOMEM)
            inode_in = self._files.inode_in
            descriptor.listing = [(name, kind, inode_in(folder, name)) for name, kind in entries]
        return descriptor.listing

    def lowest_free(self) -> int:
        for number in range(MAX_OPEN_FILES):
            if number not in self._table:
                return number
        raise RefusedError(Errno.MFILE)

    def add(self, descriptor: Descriptor) -> int:
        number = self.lowest_free()
        self._table[number] = descriptor
        if isinstance(descriptor.target, Node):
            descriptor.target.opened += 1
        return number

    def close(self, number: int) -> None:
        target = self.get(number).target
        del self._table[number]
        if isinstance(target, Node):
            self._files.closed(target)

    def renumber(self, old: int, new: int) -> None:
        if self.get(old) is not self.get(new):
            self.close(new)
            self._table[new] = self._table.pop(old)

    def _preopen(self, top: Folder) -> None:
        descriptor = Descriptor(top, readable=True, writable=False)
        descriptor.preopened_as = top.volume.guest
        self.add(descriptor)
