"""The WASI calls on an open file. Parameters that end in `_at` are where a result is stored."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from snapcache.wasm.guest import Guest
from snapcache.wasm.wasi import abi, rights
from snapcache.wasm.wasi.abi import Errno, RefusedError
from snapcache.wasm.wasi.descriptors import Descriptor, Descriptors
from snapcache.wasm.wasi.filesystem import FileSystem
from snapcache.wasm.wasi.nodes import Folder, Node
from snapcache.wasm.wasi.streams import Streams

_MAX_VECTORS = 1024
_MAX_OFFSET = (1 << 63) - 1
_MAX_COUNT = (1 << 32) - 1
_FROM_HERE = 1
_LAST_ADVICE = 5
_DEVICE = 1
_STATUS = struct.Struct("<QQB7xQQQQQ")


def pack_status(files: FileSystem, target: Node | int) -> bytes:
    if not isinstance(target, Node):
        return _STATUS.pack(_DEVICE, 0, abi.UNKNOWN_TYPE, 1, 0, *[abi.START_OF_TIME_NS] * 3)
    inode, kind = files.inode(target), abi.FILE_TYPES[target.kind]
    times = target.accessed_ns, target.modified_ns, target.changed_ns
    return _STATUS.pack(_DEVICE, inode, kind, target.names, target.size, *times)


class FileCalls:
    def __init__(
        self, guest: Guest, files: FileSystem, descriptors: Descriptors, streams: Streams
    ) -> None:
        self._memory = guest.memory
        self._watch = guest.watch
        self._files = files
        self._descriptors = descriptors
        self._streams = streams

    def fd_read(self, number: int, vectors: int, count: int, size_at: int) -> None:
        descriptor = self._descriptors.get(number, rights.READ)
        descriptor.offset += self._read(descriptor, vectors, count, descriptor.offset, size_at)

    def fd_pread(self, number: int, vectors: int, count: int, offset: int, size_at: int) -> None:
        self._file(number, rights.READ | rights.SEEK, Errno.ISDIR)
        self._read(self._descriptors.get(number), vectors, count, offset, size_at)

    def fd_write(self, number: int, vectors: int, count: int, size_at: int) -> None:
        descriptor = self._descriptors.get(number, rights.WRITE)
        if descriptor.flags & abi.FLAG_APPEND and isinstance(descriptor.target, Node):
            descriptor.offset = descriptor.target.size
        descriptor.offset += self._write(descriptor, vectors, count, descriptor.offset, size_at)

    def fd_pwrite(self, number: int, vectors: int, count: int, offset: int, size_at: int) -> None:
        self._file(number, rights.WRITE | rights.SEEK)
        self._write(self._descriptors.get(number), vectors, count, offset, size_at)

    def fd_seek(self, number: int, distance: int, whence: int, offset_at: int) -> None:
        only_tells = (distance, whence) == (0, _FROM_HERE)
        node = self._file(number, rights.TELL if only_tells else rights.SEEK)
        descriptor = self._descriptors.get(number)
        starts = (0, descriptor.offset, node.size)
        if distance > _MAX_OFFSET:
            distance -= 1 << 64
        if whence >= len(starts) or not 0 <= starts[whence] + distance <= _MAX_OFFSET:
            raise RefusedError(Errno.INVAL)
        descriptor.offset = starts[whence] + distance
        self._memory.store(offset_at, "<Q", descriptor.offset)

    def fd_tell(self, number: int, offset_at: int) -> None:
        self.fd_seek(number, 0, _FROM_HERE, offset_at)

    def fd_close(self, number: int) -> None:
        self._descriptors.close(number)

    def fd_renumber(self, old: int, new: int) -> None:
        self._descriptors.renumber(old, new)

    def fd_sync(self, number: int) -> None:
        """Nothing is on a disk."""
        self._descriptors.get(number, rights.SYNC)

    def fd_datasync(self, number: int) -> None:
        self._descriptors.get(number, rights.DATASYNC)

    def fd_advise(self, number: int, _offset: int, _size: int, advice: int) -> None:
        self._file(number, rights.ADVISE)
        if advice > _LAST_ADVICE:
            raise RefusedError(Errno.INVAL)

    def fd_allocate(self, number: int, offset: int, size: int) -> None:
        node = self._writable_file(number, rights.ALLOCATE)
        if offset + size > node.size:
            self._files.resize(node, offset + size)

    def fd_filestat_set_size(self, number: int, size: int) -> None:
        self._files.resize(self._writable_file(number, rights.SET_SIZE), size)

    def fd_filestat_set_times(self, number: int, accessed: int, modified: int, flags: int) -> None:
        times = self._files.clock.chosen_times(accessed, modified, flags)
        target = self._descriptors.get(number, rights.SET_TIMES).target
        if not isinstance(target, Node):
            raise RefusedError(Errno.BADF)
        self._files.set_times(target, *times)

    def fd_filestat_get(self, number: int, status_at: int) -> None:
        target = self._descriptors.get(number, rights.STATUS).target
        self._memory.write(status_at, pack_status(self._files, target))

    def fd_fdstat_get(self, number: int, status_at: int) -> None:
        descriptor = self._descriptors.get(number)
        target = descriptor.target
        # A stream never looks like a terminal.
        kind = abi.FILE_TYPES[target.kind] if isinstance(target, Node) else abi.UNKNOWN_TYPE
        held = descriptor.rights, descriptor.inherited_rights
        self._memory.store(status_at, "<BxH4xQQ", kind, descriptor.flags, *held)

    def fd_fdstat_set_flags(self, number: int, flags: int) -> None:
        self._descriptors.get(number, rights.SET_FLAGS).flags = flags & abi.ALL_FLAGS

    def fd_fdstat_set_rights(self, number: int, own: int, inherited: int) -> None:
        self._descriptors.get(number).keep_rights(own, inherited)

    def fd_prestat_get(self, number: int, status_at: int) -> None:
        self._memory.store(status_at, "<II", 0, len(self._preopened_name(number)))

    def fd_prestat_dir_name(self, number: int, name_at: int, size: int) -> None:
        name = self._preopened_name(number)
        if size < len(name):
            raise RefusedError(Errno.NAMETOOLONG)
        self._memory.write(name_at, name)

    def fd_readdir(self, number: int, buffer: int, size: int, cookie: int, size_at: int) -> None:
        listing = self._descriptors.listing(number, afresh=cookie == 0)
        data = bytearray()
        while cookie < len(listing) and len(data) < size:
            name, kind, inode = listing[cookie]
            cookie += 1
            data += struct.pack("<QQIB3x", cookie, inode, len(name), abi.FILE_TYPES[kind]) + name
        self._memory.write(buffer, bytes(data[:size]))
        self._memory.store(size_at, "<I", min(size, len(data)))

    def _preopened_name(self, number: int) -> bytes:
        name = self._descriptors.get(number).preopened_as
        if name is None:
            raise RefusedError(Errno.BADF)
        return name

    def _file(self, number: int, needs: int, for_folder: Errno = Errno.BADF) -> Node:
        target = self._descriptors.get(number, needs).target
        if not isinstance(target, Node):
            raise RefusedError(Errno.SPIPE)
        if isinstance(target, Folder):
            raise RefusedError(for_folder)
        return target

    def _writable_file(self, number: int, needs: int) -> Node:
        node = self._file(number, needs)
        if not self._descriptors.get(number).writable:
            raise RefusedError(Errno.BADF)
        return node

    def _pieces(self, vectors: int, count: int) -> Iterator[tuple[int, int]]:
        if count > _MAX_VECTORS:
            raise RefusedError(Errno.INVAL)
        buffers = list(struct.iter_unpack("<II", self._memory.read(vectors, 8 * count)))
        for address, size in buffers:
            self._memory.check(address, size)
        if sum(size for _, size in buffers) > _MAX_COUNT:
            raise RefusedError(Errno.INVAL)
        for address, size in buffers:
            for done in range(0, size, abi.PIECE_SIZE):
                self._watch.check()
                yield address + done, min(size - done, abi.PIECE_SIZE)

    def _read(
        self, descriptor: Descriptor, vectors: int, count: int, offset: int, size_at: int
    ) -> int:
        target, total = descriptor.target, 0
        if isinstance(target, Folder):
            raise RefusedError(Errno.ISDIR)
        if not descriptor.readable:
            raise RefusedError(Errno.BADF)
        for address, size in self._pieces(vectors, count):
            if isinstance(target, Node):
                data = target.read(offset + total, size)
            else:
                data = self._streams.read(size)
            self._memory.write(address, data)
            total += len(data)
            if len(data) < size:
                break
        self._memory.store(size_at, "<I", total)
        return total

    def _write(
        self, descriptor: Descriptor, vectors: int, count: int, offset: int, size_at: int
    ) -> int:
        target, total = descriptor.target, 0
        if not descriptor.writable:
            raise RefusedError(Errno.BADF)
        for address, size in self._pieces(vectors, count):
            if isinstance(target, Node):
                self._files.write(target, offset + total, self._memory.read(address, size))
            else:
                self._streams.write(target, self._memory.read(address, size))
            total += size
        self._memory.store(size_at, "<I", total)
        return total
