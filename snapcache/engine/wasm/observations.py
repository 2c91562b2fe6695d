"""Turns what a guest asks of an input folder into observations."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from stat import S_IFMT, S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from snapcache.engine.wasm.task import WasmTask
from snapcache.paths import is_within, record_path
from snapcache.reasons import Reason, UncacheableError
from snapcache.records import record as kinds
from snapcache.records.disk import Disk
from snapcache.records.matching import counted_entries, holds, listing_observation
from snapcache.records.record import Observation
from snapcache.wasm.folder_source import FolderSource
from snapcache.wasm.grants import FILE, FOLDER, LINK, Info
from snapcache_store.files import signature

# A guest can make up absent paths without end, and each one takes the host's memory.
_MAX_OBSERVATIONS = 250_000


class ObservedFolder(FolderSource):
    """snapcache's own folders are hidden from the guest, and never observed."""

    def __init__(self, task: WasmTask, folder: bytes, guest: bytes) -> None:
        super().__init__(folder)
        self._root = task.root
        self._is_changed_in_place = (folder, guest) in task.outputs
        self._hidden = set(_paths_below(folder, task.places.roots))
        # Other grants cover these, so what the host has there does not count.
        self._covered = set(_paths_below(guest, (at for _, at in (*task.inputs, *task.outputs))))
        self._seen: dict[bytes, tuple[Info | None, os.stat_result | None]] = {}
        self._listed: dict[bytes, dict[bytes, str]] = {}
        self._doubt: UncacheableError | None = None

    def look(self, path: bytes) -> Info | None:
        if path in self._hidden:
            return None
        if path not in self._seen:
            try:
                status = os.lstat(os.path.join(self.folder, path))
            except OSError:
                status = None
            info = super().look(path)
            if len(self._seen) >= _MAX_OBSERVATIONS:
                too_many = f"it looked at more than {_MAX_OBSERVATIONS:,} paths"
                self._doubt = UncacheableError(Reason.INCOMPLETE_TRACE, too_many)
                return info
            self._seen[path] = info, status
        info, _ = self._seen[path]
        return info

    def list(self, path: bytes) -> dict[bytes, str]:
        if path not in self._listed:
            self._listed[path] = _without(super().list(path), _names_in(path, self._hidden))
        return self._listed[path]

    def observations(self, disk: Disk, started_ns: int) -> Iterator[Observation]:
        """Raises UncacheableError unless the disk still holds just what the guest was shown."""
        if self._doubt:
            raise self._doubt
        disk.prefetch(map(self._name, self._seen))
        for path, (info, before) in self._seen.items():
            if before is None and info is None and self._leads_to_grant(path):
                yield from self._routes(path, disk)
            else:
                yield self._observe(path, info, before, disk, started_ns)
        for path, listed in self._listed.items():
            yield self._observe_listing(path, listed, disk)

    def _name(self, path: bytes) -> bytes:
        return record_path(os.path.join(self.folder, path) if path else self.folder, self._root)

    def _observe(
        self, path: bytes, info: Info | None, before: os.stat_result | None, disk: Disk, since: int
    ) -> Observation:
        name = self._name(path)
        if before is None:
            observation = Observation(name, kinds.ABSENT)
        elif S_ISREG(before.st_mode):
            # A guest sees no modes, but a file that it moves or rewrites keeps its own.
            mode = S_IMODE(before.st_mode) if self._is_changed_in_place else None
            now = disk.status(name)
            if not now or signature(now) != signature(before) or now.st_ctime_ns >= since:
                raise _changed(name)
            if not (digest := disk.digest(name, now)):
                raise UncacheableError(
                    Reason.INCOMPLETE_TRACE, f"{os.fsdecode(name)} is unreadable"
                )
            observation = Observation(name, kinds.FILE, mode, digest)
        elif S_ISLNK(before.st_mode):
            observation = Observation(name, kinds.LINK, None, info.link_text if info else b"")
        elif S_ISDIR(before.st_mode):
            observation = Observation(name, kinds.FOLDER)
        else:
            observation = Observation(name, kinds.KIND, S_IFMT(before.st_mode))
        shown = {kinds.FILE: FILE, kinds.LINK: LINK, kinds.FOLDER: FOLDER}.get(observation.kind)
        if shown != (info and info.kind) or not holds(observation, disk):
            raise _changed(name)
        return observation

    def _observe_listing(self, path: bytes, listed: Mapping[bytes, str], disk: Disk) -> Observation:
        name = self._name(path)
        uncounted = _names_in(path, self._hidden)
        uncounted |= _names_in(path, (way for at in self._covered for way in _ways_to(at)))
        entries = counted_entries(disk.listing(name), uncounted)
        now = {
            entry[1:]: chr(entry[0]) for entry in entries if chr(entry[0]) in FILE + FOLDER + LINK
        }
        if now != _without(listed, uncounted):
            raise _changed(name)
        return listing_observation(name, entries, uncounted)

    def _leads_to_grant(self, path: bytes) -> bool:
        return not self._is_changed_in_place and any(is_within(at, path) for at in self._covered)

    def _routes(self, absent: bytes, disk: Disk) -> Iterator[Observation]:
        """With `--in . --out build/js`, a missing `build` looks the same as one that holds `js`."""
        ways = {way for at in self._covered for way in _ways_to(at) if way != at}
        for way in sorted(ways):
            if is_within(way, absent):
                yield self._observe_listing(way, {}, disk)


def _paths_below(folder: bytes, paths: Iterable[bytes]) -> Iterator[bytes]:
    return (
        record_path(path, folder) for path in paths if path != folder and is_within(path, folder)
    )


def _ways_to(path: bytes) -> Iterator[bytes]:
    while path:
        yield path
        path = os.path.dirname(path)


def _names_in(folder: bytes, paths: Iterable[bytes]) -> set[bytes]:
    return {os.path.basename(path) for path in paths if os.path.dirname(path) == folder}


def _without(listed: Mapping[bytes, str], names: set[bytes]) -> dict[bytes, str]:
    return {name: kind for name, kind in listed.items() if name not in names}


def _changed(name: bytes) -> UncacheableError:
    return UncacheableError(Reason.CHANGED_DURING_RUN, os.fsdecode(name))
