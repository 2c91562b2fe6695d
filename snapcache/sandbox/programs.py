"""Runs a wasm program over a sandbox's storage, whichever provider keeps it."""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Callable, Sequence

from snapcache.errors import SnapcacheError
from snapcache.forks.snapshots.catalog import own_paths
from snapcache.paths import is_within
from snapcache.process import launch
from snapcache.sandbox.errors import own_failures
from snapcache.sandbox.providers.contents import mode_at
from snapcache.sandbox.providers.contract import Command, Storage
from snapcache.sandbox.providers.instance import Instance
from snapcache.sandbox.providers.paths import join, normalise, resolve
from snapcache.wasm.errors import quoted
from snapcache.wasm.grants import FILE, FOLDER, LINK, REMOVED, Change, Grant, Info, info_of
from snapcache.wasm.host import Host
from snapcache.wasm.limits import MAX_MODULE_SIZE, MAX_SIZE, Limits
from snapcache.wasm.programs import run_program


def run_wasm_command(instance: Instance, command: Command, timeout: float | None) -> int:
    """WASI has no working directory to hand over, so the command's folder is granted as `/`."""
    storage = instance.storage
    try:
        path = normalise(os.fsdecode(command.argv[0]), command.folder)
        path = resolve(storage, instance.root, path, follow=True)
        module = storage.read(path, 0, MAX_MODULE_SIZE + 1)
    except OSError as error:
        number = error.errno or 0
        command.emit(2, os.fsencode(launch.describe_failure(command.argv[0], number) + "\n"))
        return launch.exit_code_for(number)
    with own_failures():
        result = run_program(
            module,
            command.argv,
            environment=command.environment,
            grants=[Grant(b"/", _Source(storage, command.folder), writable=True)],
            stdin=command.stdin,
            stdout=lambda data: command.emit(1, data),
            stderr=lambda data: command.emit(2, data),
            limits=Limits(fuel=None, timeout=timeout, log=MAX_SIZE),
            host=Host(instance.places.compiled, _Asking(command.should_stop)),
        )
        # A storage takes no times and no hard links, so each name becomes a file of its own.
        changes = [each for each in result.changes[b"/"] if each.path and not each.is_as_found]
        if instance.traits.writes_in_place:
            _spare_own_folders(instance, command.folder, changes)
        for change in _in_safe_order(changes):
            _apply(storage, join(command.folder, change.path), change)
    return result.exit_code


def _spare_own_folders(instance: Instance, folder: bytes, changes: Sequence[Change]) -> None:
    """The cache holds machine code, so a guest that could write there would be out of its fence."""
    own = own_paths(instance.places, instance.root)
    for change in changes:
        if any(is_within(join(folder, change.path), each) for each in own):
            raise SnapcacheError(
                f"a guest may not change {quoted(os.fsdecode(change.path))}, which is snapcache's "
                "own, so nothing was written; keep `snapcache_dir` outside the sandbox"
            )


class _Asking(threading.Event):
    def __init__(self, question: Callable[[], bool]) -> None:
        super().__init__()
        self._question = question

    def is_set(self) -> bool:
        return self._question()


class _Source:
    def __init__(self, storage: Storage, folder: bytes) -> None:
        self._storage = storage
        self._folder = folder

    def look(self, path: bytes) -> Info | None:
        path = join(self._folder, path)
        try:
            status = self._storage.lstat(path)
        except FileNotFoundError:
            return None
        return info_of(status, lambda: self._storage.readlink(path))

    def list(self, path: bytes) -> dict[bytes, str]:
        names = self._storage.listdir(join(self._folder, path))
        return {name: info.kind for name in names if (info := self.look(join(path, name)))}

    def read(self, path: bytes, offset: int, size: int) -> bytes:
        return self._storage.read(join(self._folder, path), offset, size)


def _in_safe_order(changes: Sequence[Change]) -> list[Change]:
    """Removals that are in nobody's way come last, so a move that fails loses no file."""
    removed = {change.path for change in changes if change.kind == REMOVED}
    replaced = removed & {change.path for change in changes if change.kind != REMOVED}

    def can_wait(change: Change) -> bool:
        path = change.path
        while path and path not in replaced:
            path = os.path.dirname(path)
        return change.kind == REMOVED and not path

    return sorted(changes, key=can_wait)


def _apply(storage: Storage, path: bytes, change: Change) -> None:
    found = mode_at(storage, path)
    is_rewritten = change.mode is not None and found == stat.S_IFREG | change.mode
    if stat.S_ISDIR(found):
        if change.kind == REMOVED:
            storage.rmdir(path)
        return
    if found and not is_rewritten:
        storage.unlink(path)
    if change.kind == FOLDER:
        storage.mkdir(path)
    elif change.kind == LINK:
        storage.symlink(bytes(change.content), path)
    elif change.kind == FILE:
        storage.write(path, bytes(change.content), append=False)
        if change.mode is not None and not is_rewritten:
            storage.chmod(path, change.mode)
