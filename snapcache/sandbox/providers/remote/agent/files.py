"""The calls of a storage, on the sandbox's folder."""

from __future__ import annotations

import errno
import os
import stat
from io import FileIO

from .home import Home
from .wire import raw, text
from .worker import Line


def serve_files(line: Line, home: Home) -> None:
    def at(path: str) -> bytes:
        return home.root + b"/" + raw(path)

    def lstat(_: bytes, path: str) -> list[int]:
        status = os.lstat(at(path))
        return [*status[:7], status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns]

    def read(_: bytes, path: str, offset: int, size: int) -> tuple[None, bytes]:
        with open_regular(at(path), os.O_RDONLY) as file:
            size, data = min(size, os.fstat(file.fileno()).st_size - offset), b""
            while len(data) < size:
                piece = os.pread(file.fileno(), size - len(data), offset + len(data))
                if not piece:
                    break
                data += piece
        return None, data

    def write(data: bytes, path: str, append: bool) -> None:
        flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else os.O_TRUNC)
        with open_regular(at(path), flags) as file:
            while data:
                data = data[os.write(file.fileno(), data) :]

    line.answer_calls(
        {
            "lstat": lstat,
            "read": read,
            "write": write,
            "readlink": lambda _, path: text(os.readlink(at(path))),
            "listdir": lambda _, path: list(map(text, os.listdir(at(path)))),
            "mkdir": lambda _, path: os.mkdir(at(path)),
            "symlink": lambda _, target, path: os.symlink(raw(target), at(path)),
            "chmod": lambda _, path, mode: os.chmod(at(path), mode),
            "unlink": lambda _, path: os.unlink(at(path)),
            "rmdir": lambda _, path: os.rmdir(at(path)),
            "rename": lambda _, source, target: os.rename(at(source), at(target)),
        }
    )


def open_regular(place: bytes, flags: int) -> FileIO:
    # O_NONBLOCK: a FIFO would hang us.
    descriptor = os.open(place, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode):
        return FileIO(descriptor, "w" if flags & os.O_WRONLY else "r")
    os.close(descriptor)
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    raise OSError(errno.EINVAL, "Not a regular file")
