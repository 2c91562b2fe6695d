"""The WASI calls that take a path: a folder's descriptor, an address and a size."""

from __future__ import annotations

from snapcache.wasm.grants import FILE, FOLDER, LINK
from snapcache.wasm.guest import Guest
from snapcache.wasm.wasi import abi, rights
from snapcache.wasm.wasi.abi import Errno, RefusedError
from snapcache.wasm.wasi.descriptors import Descriptor, Descriptors
from snapcache.wasm.wasi.file_calls import pack_status
from snapcache.wasm.wasi.filesystem import FileSystem
from snapcache.wasm.wasi.nodes import Node
from snapcache.wasm.wasi.places import Last, Place, resolve

_MAX_PATH = 4095
_FOLLOW = 1
_CREATE, _MUST_BE_FOLDER, _EXCLUSIVE, _TRUNCATE = 1, 2, 4, 8


class PathCalls:
    def __init__(self, guest: Guest, files: FileSystem, descriptors: Descriptors) -> None:
        self._memory = guest.memory
        self._watch = guest.watch
        self._files = files
        self._descriptors = descriptors

    def path_open(
        self,
        start: int,
        lookup: int,
        path: int,
        size: int,
        how: int,
        asked: int,
        _inherited: int,
        flags: int,
        number_at: int,
    ) -> None:
        self._descriptors.lowest_free()  # Refuse before anything is made.
        if how & _CREATE and how & _MUST_BE_FOLDER:
            raise RefusedError(Errno.INVAL)
        needs = rights.OPEN | (rights.CREATE_FILE if how & _CREATE else 0)
        needs |= rights.PATH_SET_SIZE if how & _TRUNCATE else 0
        withheld = self._descriptors.get(start, needs).withheld
        if asked & withheld & (rights.READ | rights.WRITE):
            raise RefusedError(Errno.NOTCAPABLE)
        if how & _CREATE:
            follows = lookup & _FOLLOW and not how & _EXCLUSIVE
            place = self._place(
                start, path, size, needs, Last.NEW_TARGET if follows else Last.ENTRY
            )
            node = self._found_or_made(place, is_exclusive=bool(how & _EXCLUSIVE))
        else:
            node = self._node(start, lookup, path, size, needs)
        if node.kind == LINK:
            raise RefusedError(Errno.LOOP)
        if how & _MUST_BE_FOLDER and node.kind != FOLDER:
            raise RefusedError(Errno.NOTDIR)
        writable = bool(asked & rights.WRITE)
        if node.kind == FOLDER and (writable or how & (_CREATE | _TRUNCATE)):
            raise RefusedError(Errno.ISDIR)
        if (writable or how & _TRUNCATE) and not node.volume.writable:
            raise RefusedError(Errno.ROFS)
        if how & _TRUNCATE:
            self._files.resize(node, 0)
        readable = bool(asked & rights.READ) or not writable
        opened = Descriptor(node, readable=readable, writable=writable, flags=flags & abi.ALL_FLAGS)
        opened.dropped = opened.withheld = withheld
        self._memory.store(number_at, "<I", self._descriptors.add(opened))

    def path_filestat_get(
        self, start: int, lookup: int, path: int, size: int, status_at: int
    ) -> None:
        node = self._node(start, lookup, path, size, rights.PATH_STATUS)
        self._memory.write(status_at, pack_status(self._files, node))

    def path_filestat_set_times(
        self,
        start: int,
        lookup: int,
        path: int,
        size: int,
        accessed: int,
        modified: int,
        flags: int,
    ) -> None:
        times = self._files.clock.chosen_times(accessed, modified, flags)
        self._files.set_times(self._node(start, lookup, path, size, rights.PATH_SET_TIMES), *times)

    def path_create_directory(self, start: int, path: int, size: int) -> None:
        self._files.create(self._place(start, path, size, rights.CREATE_FOLDER), FOLDER)

    def path_remove_directory(self, start: int, path: int, size: int) -> None:
        place = self._place(start, path, size, rights.REMOVE_FOLDER)
        if place.existing().kind != FOLDER:
            raise RefusedError(Errno.NOTDIR)
        self._files.remove(place)

    def path_unlink_file(self, start: int, path: int, size: int) -> None:
        place = self._place(start, path, size, rights.UNLINK)
        if place.existing().kind == FOLDER:
            raise RefusedError(Errno.ISDIR)
        self._files.remove(place)

    def path_rename(
        self, old_start: int, old: int, old_size: int, new_start: int, new: int, new_size: int
    ) -> None:
        self._files.rename(
            self._place(old_start, old, old_size, rights.RENAME_FROM),
            self._place(new_start, new, new_size, rights.RENAME_TO),
        )

    def path_link(
        self,
        old_start: int,
        lookup: int,
        old: int,
        old_size: int,
        new_start: int,
        new: int,
        new_size: int,
    ) -> None:
        self._files.link(
            self._node(old_start, lookup, old, old_size, rights.LINK_FROM),
            self._place(new_start, new, new_size, rights.LINK_TO),
        )

    def path_symlink(self, text: int, text_size: int, start: int, path: int, size: int) -> None:
        place = self._place(start, path, size, rights.SYMLINK)
        if place.node:
            place.existing()  # For `file/`, WASI has ENOTDIR where Linux has EEXIST.
        self._files.create(place, LINK, self._text(text, text_size))

    def path_readlink(
        self, start: int, path: int, size: int, buffer: int, capacity: int, size_at: int
    ) -> None:
        node = self._node(start, 0, path, size, rights.READ_LINK)
        if node.kind != LINK:
            raise RefusedError(Errno.INVAL)
        self._memory.write(buffer, bytes(node.data[:capacity]))
        self._memory.store(size_at, "<I", min(capacity, node.size))

    def _found_or_made(self, place: Place, *, is_exclusive: bool) -> Node:
        if place.has_slash:
            raise RefusedError(Errno.ISDIR)
        return place.node if place.node and not is_exclusive else self._files.create(place, FILE)

    def _node(self, start: int, lookup: int, path: int, size: int, needs: int) -> Node:
        last = Last.TARGET if lookup & _FOLLOW else Last.NODE
        return self._place(start, path, size, needs, last).existing()

    def _place(
        self, start: int, path: int, size: int, needs: int, last: Last = Last.ENTRY
    ) -> Place:
        folder = self._descriptors.folder(start, needs)
        # The grants form one tree, and libc sends `src/../lib` to the descriptor of `src`.
        is_grant = self._descriptors.get(start).preopened_as is not None
        text = self._text(path, size)
        return resolve(folder, text, last, may_climb=is_grant, check_stop=self._watch.check)

    def _text(self, address: int, size: int) -> bytes:
        if size > _MAX_PATH:
            raise RefusedError(Errno.NAMETOOLONG)
        text = self._memory.read(address, size)
        if not text:
            raise RefusedError(Errno.NOENT)
        if b"\0" in text:
            raise RefusedError(Errno.INVAL)
        return text
