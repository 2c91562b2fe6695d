"""A storage as the interpreter uses it: by absolute paths, and a whole file at a time."""

from __future__ import annotations

import errno
import os
import stat

from snapcache.sandbox.providers.contents import mode_at, remove_all
from snapcache.sandbox.providers.contract import Storage
from snapcache.sandbox.providers.paths import failure, join, resolve
from snapcache.sandbox.providers.shell.refusals import (
    MAX_STREAM,
    DamageCheck,
    RefusalError,
    as_text,
)

# bashkit has no argument for a line's stdin, so the line reads it from here.
STDIN = "/dev/.snapcache-stdin"
_NULL = b"/dev/null"
_DEVICE = os.stat_result((stat.S_IFREG | 0o666, 0, 0, 1, *[0] * 6), {"st_mtime_ns": 0})
_WHOLE = 1 << 62


class ShellFiles:
    """Every call goes straight to the storage, so commands that run at once share their files."""

    def __init__(self, storage: Storage, stdin: bytes, damage: DamageCheck) -> None:
        self._storage = storage
        self._devices = {_NULL: b"", STDIN.encode(): stdin}
        self._damage = damage
        self.is_closed = False

    def close(self) -> None:
        self.is_closed = True

    def read(self, path: bytes) -> bytes:
        data = self._content(path)
        self._damage.note_input(data)
        return data

    def write(self, path: bytes, data: bytes, *, append: bool) -> None:
        if path == _NULL:
            return
        if len(data) == MAX_STREAM:
            raise RefusalError("the memory shell may have cut a file's content at 10 MiB")
        self._damage.check_output(data)
        self._storage.write(self._followed(path), data, append=append)

    def lstat(self, path: bytes) -> os.stat_result:
        return _DEVICE if path in self._devices else self._storage.lstat(self._itself(path))

    def mode_at(self, path: bytes) -> int:
        """0 if nothing can be reached there."""
        try:
            return self.lstat(path).st_mode
        except OSError:
            return 0

    def exists(self, path: bytes) -> bool:
        return bool(self.mode_at(path))

    def entries(self, path: bytes) -> list[tuple[bytes, os.stat_result]]:
        folder, found = self._followed(path), []
        for name in sorted(self._storage.listdir(folder)):
            # A glob would pass over the whole folder without a word.
            as_text(name, f"the name {join(folder, name)!r}")
            self._damage.note_input(name)
            try:
                found.append((name, self._storage.lstat(join(folder, name))))
            except FileNotFoundError:
                continue  # another command has just removed it
        return found

    def mkdir(self, path: bytes, recursive: bool) -> None:
        if recursive and path != b"/":
            self.mkdir(os.path.dirname(path), recursive)
        try:
            self._storage.mkdir(self._itself(path))
        except FileExistsError:
            if not (recursive and stat.S_ISDIR(mode_at(self._storage, self._followed(path)))):
                raise

    def remove(self, path: bytes, recursive: bool) -> None:
        if not (found := self._itself(path)):
            raise failure(errno.EBUSY)
        if recursive:
            remove_all(self._storage, found)
        elif stat.S_ISDIR(mode_at(self._storage, found)):
            self._storage.rmdir(found)
        else:
            self._storage.unlink(found)

    def rename(self, source: bytes, target: bytes) -> None:
        paths = self._itself(source), self._itself(target)
        if not all(paths):
            raise failure(errno.EBUSY)
        if self.exists(target) and self._is_link_to(source, paths[1]):
            raise OSError(errno.EINVAL, "They are the same file")
        self._storage.rename(*paths)

    def copy(self, source: bytes, target: bytes) -> None:
        if target == _NULL:
            return
        data, found = self._content(source), self._followed(target)
        is_new = not mode_at(self._storage, found)
        self._storage.write(found, data, append=False)
        if is_new and source != _NULL:
            self.chmod(target, self._storage.lstat(self._followed(source)).st_mode)

    def symlink(self, text: bytes, path: bytes) -> None:
        self._storage.symlink(text, self._itself(path))

    def readlink(self, path: bytes) -> bytes:
        return self._storage.readlink(self._itself(path))

    def chmod(self, path: bytes, mode: int) -> None:
        self._storage.chmod(self._followed(path), mode & 0o777)

    def _is_link_to(self, path: bytes, target: bytes) -> bool:
        try:
            return stat.S_ISLNK(self.mode_at(path)) and self._followed(path) == target
        except OSError:
            return False

    def _content(self, path: bytes) -> bytes:
        if path in self._devices:
            return self._devices[path]
        return self._storage.read(self._followed(path), 0, _WHOLE)

    def _followed(self, path: bytes) -> bytes:
        return resolve(self._storage, b"/", path, follow=True)

    def _itself(self, path: bytes) -> bytes:
        return resolve(self._storage, b"/", path, follow=False)
