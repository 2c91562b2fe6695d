"""The WASI calls that take a path: a folder's descriptor, an address and a size."""

from __future__ import annotations

from snapcache.wasm.grants import FILE, FOLDER, LINK
from snapcache.wasm.memory import Memory
from snapcache.wasm.wasi import abi
from snapcache.wasm.wasi.abi import Errno, RefusedError
from snapcache.wasm.wasi.descriptors import Descriptor, Descriptors
from snapcache.wasm.wasi.file_calls import pack_status
from snapcache.wasm.wasi.filesystem import FileSystem, Place

_MAX_PATH = 4095
_FOLLOW = 1
_CREATE, _MUST_BE_FOLDER, _EXCLUSIVE, _TRUNCATE = 1, 2, 4, 8


class PathCalls:
    def __init__(self, memory: Memory, files: FileSystem, descriptors: Descriptors) -> None:
        self._memory = memory
        self._files = files
        self._descriptors = descriptors

    def path_open(
        self,
        start: int,
        lookup: int,
        path: int,
        size: int,
        how: int,
        rights: int,
        _inherited_rights: int,
        flags: int,
        number_at: int,
    ) -> None:
        self._descriptors.lowest_free()  # Refuse before anything is made.
        is_exclusive = how & _CREATE and how & _EXCLUSIVE
        if how & _CREATE and how & _MUST_BE_FOLDER:
            raise RefusedError(Errno.INVAL)
        place = self._place(start, path, size, 0 if is_exclusive else lookup)
        if is_exclusive or (how & _CREATE and not place.node):
            node = self._files.create(place, FILE)
        else:
            node = place.existing()
        if node.kind == LINK:
            raise RefusedError(Errno.LOOP)
        if how & _MUST_BE_FOLDER and node.kind != FOLDER:
            raise RefusedError(Errno.NOTDIR)
        # Some runtimes ask for every right when they open a folder as a folder.
        writable = bool(rights & abi.RIGHT_WRITE) and not how & _MUST_BE_FOLDER
        if writable or how & _TRUNCATE:
            if node.kind == FOLDER:
                raise RefusedError(Errno.ISDIR)
            if not node.volume.writable:
                raise RefusedError(Errno.ROFS)
        if how & _TRUNCATE:
            self._files.resize(node, 0)
        readable = bool(rights & abi.RIGHT_READ) or not writable
        opened = Descriptor(node, readable=readable, writable=writable, flags=flags & abi.ALL_FLAGS)
        self._memory.store(number_at, "<I", self._descriptors.add(opened))

    def path_filestat_get(
        self, start: int, lookup: int, path: int, size: int, status_at: int
    ) -> None:
        node = self._place(start, path, size, lookup).existing()
        self._memory.write(status_at, pack_status(self._files, node))

    def path_filestat_set_times(
        self, start: int, lookup: int, path: int, size: int, *_times: int
    ) -> None:
        if not self._place(start, path, size, lookup).existing().volume.writable:
            raise RefusedError(Errno.ROFS)

    def path_create_directory(self, start: int, path: int, size: int) -> None:
        self._files.create(self._place(start, path, size), FOLDER)

    def path_remove_directory(self, start: int, path: int, size: int) -> None:
        place = self._place(start, path, size)
        if place.existing().kind != FOLDER:
            raise RefusedError(Errno.NOTDIR)
        self._files.remove(place)

    def path_unlink_file(self, start: int, path: int, size: int) -> None:
        place = self._place(start, path, size)
        if place.existing().kind == FOLDER:
            raise RefusedError(Errno.ISDIR)
        self._files.remove(place)

    def path_rename(
        self, old_start: int, old: int, old_size: int, new_start: int, new: int, new_size: int
    ) -> None:
        self._files.rename(
            self._place(old_start, old, old_size), self._place(new_start, new, new_size)
        )

    def path_symlink(self, text: int, text_size: int, start: int, path: int, size: int) -> None:
        self._files.create(self._place(start, path, size), LINK, self._text(text, text_size))

    def path_readlink(
        self, start: int, path: int, size: int, buffer: int, capacity: int, size_at: int
    ) -> None:
        node = self._place(start, path, size).existing()
        if node.kind != LINK:
            raise RefusedError(Errno.INVAL)
        self._memory.write(buffer, bytes(node.data[:capacity]))
        self._memory.store(size_at, "<I", min(capacity, node.size))

    def _place(self, start: int, path: int, size: int, lookup: int = 0) -> Place:
        folder = self._descriptors.folder(start)
        return self._files.resolve(folder, self._text(path, size), follow=bool(lookup & _FOLLOW))

    def _text(self, address: int, size: int) -> bytes:
        if size > _MAX_PATH:
            raise RefusedError(Errno.NAMETOOLONG)
        text = self._memory.read(address, size)
        if not text:
            raise RefusedError(Errno.NOENT)
        if b"\0" in text:
            raise RefusedError(Errno.INVAL)
        return text
