"""A hit of a wasm task. It does not load wasmtime."""

from __future__ import annotations

import os
from stat import S_ISDIR

from snapcache.engine.wasm.task import BACKEND, STDIN_PART, WasmOutcome, keys_to_try
from snapcache.paths import is_within
from snapcache.records.disk import Disk
from snapcache.records.lookup import Miss, find_match
from snapcache.records.outcome import HIT
from snapcache.records.record import DELETE, MAKE_FOLDER, OVERWRITE, WRITE, is_safe_change
from snapcache.records.replay.hit import replay
from snapcache.records.replay.restoration import NotReplayableError
from snapcache_store.errors import StoreError
from snapcache_store.files import current_umask, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from snapcache.engine.wasm.task import WasmTask
    from snapcache.records.key import Key
    from snapcache.records.lookup import Match
    from snapcache.records.record import Change
    from snapcache_store.store import Store


def look_up(task: WasmTask, store: Store) -> tuple[Key, Disk, Match | Miss]:
    """The key is the one that best explains a miss."""
    disk = Disk(task.root, store.stat_cache)
    keys = keys_to_try(task, store.stat_cache)
    key = next(keys)
    found = find_match(store, key, disk, task.environment)
    if not isinstance(found, Miss) or (key_with_stdin := next(keys, None)) is None:
        return key, disk, found
    found_with_stdin = find_match(store, key_with_stdin, disk, task.environment)
    if isinstance(found_with_stdin, Miss) and not (
        found_with_stdin.failure or found_with_stdin.damage
    ):
        from snapcache.records.explanations import nearest_key

        nearest = nearest_key(store, key_with_stdin)
        if found.failure or not nearest or STDIN_PART not in nearest[1].parts:
            return key, disk, found
    return key_with_stdin, disk, found_with_stdin


def replay_if_recorded(task: WasmTask) -> WasmOutcome | tuple[Key | None, Miss]:
    try:
        with task.places.open_cache() as store:
            key, disk, match = look_up(task, store)
            found = match if isinstance(match, Miss) else replay_match(task, match, store, disk)
    except (StoreError, OSError) as error:
        miss = Miss()
        miss.unusable = str(error)
        return None, miss
    return (key, found) if isinstance(found, Miss) else found


def replay_match(task: WasmTask, match: Match, store: Store, disk: Disk) -> WasmOutcome | Miss:
    try:
        match.record.changes = fit_changes(task, match.record.changes, disk)
    except NotReplayableError as error:
        miss = Miss()
        miss.obstacle = str(error)
        return miss
    match.record.outputs = ()  # It would remove files that no guest was given.
    if isinstance(replayed := replay(task, match, store, disk, write_all), Miss):
        return replayed
    outcome = WasmOutcome(HIT, BACKEND)
    vars(outcome).update(vars(replayed))
    outcome.fuel_used = match.record.details.get("fuel_used", 0)
    outcome.peak_memory = match.record.details.get("peak_memory", 0)
    return outcome


def fit_changes(task: WasmTask, changes: Sequence[Change], disk: Disk) -> list[Change]:
    """A record's changes as they are made here: with this umask, and sparing folders that exist.

    Raises NotReplayableError for one that a guest may not make.
    """
    umask = current_umask()
    root = task.root.rstrip(b"/") + b"/"
    deleted = {change[0] for change in changes if change[1] == DELETE}
    new_folders: set[bytes] = set()
    fitted = []
    for change in changes:
        path, action, mode, content, size = change
        # Below a new folder there is nothing, though a link may stand in its place now.
        status = None if path.rpartition(b"/")[0] in new_folders else disk.status(path)
        is_folder = status is not None and S_ISDIR(status.st_mode)
        if action == MAKE_FOLDER:
            if is_folder:
                continue
            new_folders.add(path)
        elif is_folder and not _is_emptied(path, deleted, disk):
            # Found out later, it would leave a move half made: removed, and not yet written.
            what = "holds something that the guest can't see" if action == DELETE else "is a folder"
            raise NotReplayableError(f"{os.fsdecode(path)} {what}; move it out of the way")
        if not is_safe_change(change) or not _is_granted(task, root + path, action):
            raise NotReplayableError(f"a guest may not change {os.fsdecode(path)}")
        if action in (MAKE_FOLDER, OVERWRITE):
            mode &= ~umask
        if action == OVERWRITE and status and _must_replace(task, root + path, status):
            action = WRITE
        fitted.append((path, action, mode, content, size))
    return fitted


def _is_emptied(folder: bytes, deleted: set[bytes], disk: Disk) -> bool:
    return all(folder + b"/" + entry[1:] in deleted for entry in disk.listing(folder))


def _must_replace(task: WasmTask, path: bytes, status: os.stat_result) -> bool:
    """Whether a file that the guest made may not take over the inode that is at its path.

    Another link to that may lie outside the grants. And in place, the guest has removed it.
    """
    in_place = (place[0] for place in task.outputs if place in task.inputs)
    return status.st_nlink > 1 or any(is_within(path, folder) for folder in in_place)


def _is_granted(task: WasmTask, path: bytes, action: int) -> bool:
    # The cache holds machine code, so a guest that could write there would be out of its fence.
    if any(is_within(path, own) or is_within(own, path) for own in task.places.roots):
        return False
    return any(
        is_within(path, folder) or (action == MAKE_FOLDER and is_within(folder, path))
        for folder, _ in task.outputs
    )
