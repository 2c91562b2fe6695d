"""A sandbox's files on the far side."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from snapcache.errors import SnapcacheError
from snapcache.sandbox.providers.remote.agent.wire import PIECE_SIZE, raw, text
from snapcache.sandbox.providers.remote.link import Channel, Link
from snapcache_store.trees import is_safe_name

_MOST_IDLE_WORKERS = 4
_TIMES = ("st_atime", "st_mtime", "st_ctime")


class RemoteStorage:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._idle: list[Channel] = []

    def lstat(self, path: bytes) -> os.stat_result:
        fields = self._call("lstat", path)
        times = dict(zip(_TIMES, fields[stat.ST_ATIME :], strict=True))
        return os.stat_result(
            [*fields[: stat.ST_ATIME], *(time // 10**9 for time in times.values())],
            {f"{name}_ns": time for name, time in times.items()},
        )

    def readlink(self, path: bytes) -> bytes:
        return raw(self._call("readlink", path))

    def listdir(self, path: bytes) -> Sequence[bytes]:
        names = list(map(raw, self._call("listdir", path)))
        # They may become paths on this machine.
        if not all(map(is_safe_name, names)):
            raise SnapcacheError(f"{self._link.carrier.place} lists an impossible name")
        return names

    def read(self, path: bytes, offset: int, size: int) -> bytes:
        if size > PIECE_SIZE:
            size = min(size, self.lstat(path).st_size - offset)
        end = offset + max(size, 0)
        # One call even for nothing, so that a folder or a mode is refused.
        starts = range(offset, end, PIECE_SIZE) or [offset]
        calls = ((["read", text(path), at, min(PIECE_SIZE, end - at)], b"") for at in starts)
        with self._worker(is_reusable=len(starts) == 1) as worker:
            return b"".join(body for _, body in worker.call_each(calls))

    def write(self, path: bytes, data: bytes, *, append: bool) -> None:
        starts = range(0, len(data), PIECE_SIZE) or [0]
        calls = (
            (["write", text(path), append or at > 0], data[at : at + PIECE_SIZE]) for at in starts
        )
        with self._worker(is_reusable=len(starts) == 1) as worker:
            list(worker.call_each(calls))

    def mkdir(self, path: bytes) -> None:
        self._call("mkdir", path)

    def symlink(self, text: bytes, path: bytes) -> None:
        self._call("symlink", text, path)

    def chmod(self, path: bytes, mode: int) -> None:
        self._call("chmod", path, mode)

    def unlink(self, path: bytes) -> None:
        self._call("unlink", path)

    def rmdir(self, path: bytes) -> None:
        self._call("rmdir", path)

    def rename(self, source: bytes, target: bytes) -> None:
        self._call("rename", source, target)

    def _call(self, verb: str, *words: bytes | int) -> Any:
        with self._worker(is_reusable=True) as worker:
            return worker.call(verb, *(text(w) if isinstance(w, bytes) else w for w in words))

    @contextmanager
    def _worker(self, *, is_reusable: bool) -> Iterator[Channel]:
        """It `is_reusable` after an OSError if no other answer is then on its way."""
        worker, is_in_step = self._idle_worker(), False
        try:
            yield worker
            is_in_step = True
        except OSError:
            is_in_step = is_reusable
            raise
        finally:
            if is_in_step and len(self._idle) < _MOST_IDLE_WORKERS:
                self._idle.append(worker)
            else:
                worker.drop()

    def _idle_worker(self) -> Channel:
        try:
            while (worker := self._idle.pop()).is_closed:
                self._link.forget(worker)
        except IndexError:
            return self._link.open("files", Channel)
        return worker
