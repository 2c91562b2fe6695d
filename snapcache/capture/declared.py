"""Paths that the user names with --input and --output."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterator, Sequence
from stat import S_IFMT, S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from snapcache.capture.policy import Policy
from snapcache.errors import UsageError
from snapcache.paths import is_within, record_path
from snapcache.process.launch import search_path
from snapcache.reasons import Reason, UncacheableError
from snapcache.records import record as kinds
from snapcache.records.disk import Disk
from snapcache.records.matching import counted_entries, listing_observation
from snapcache.records.record import Observation, is_safe_path
from snapcache.records.task import Task
from snapcache.tracing.trace import Touch
from snapcache_store.digest import UNREADABLE


def declared_outputs(task: Task) -> list[bytes]:
    """As records name them, leaving out any that lies within another."""
    paths = set()
    for output in task.options.outputs:
        real = os.path.realpath(os.path.join(task.workspace, os.fsencode(output)))
        name = record_path(real, task.workspace)
        holds_cache = any(is_within(root, real) for root in task.places.roots)
        if holds_cache or not is_safe_path(name):
            raise UsageError(
                f"--output {output} must lie inside the workspace, and hold neither .git nor the "
                "cache: a replay removes from it whatever the command did not make"
            )
        paths.add(name)
    return sorted(
        path for path in paths if not any(is_within(path, other) for other in paths - {path})
    )


def observe_inputs(task: Task, disk: Disk, *, with_program: bool) -> list[Observation]:
    """All of each declared input, but for .git, declared outputs and what is ignored."""
    policy, outputs = Policy(task, task.workspace), set(declared_outputs(task))
    seen: set[bytes] = set()

    def observe(path: bytes) -> Iterator[Observation]:
        name = record_path(path, task.workspace)
        if name in seen or name in outputs:
            return
        seen.add(name)
        status = disk.status(name)
        if status is None:
            yield Observation(name, kinds.ABSENT)
        elif S_ISREG(status.st_mode):
            digest = disk.digest(name, status) or UNREADABLE
            yield Observation(name, kinds.FILE, S_IMODE(status.st_mode), digest)
        elif S_ISLNK(status.st_mode):
            yield Observation(name, kinds.LINK, None, disk.link_text(name) or b"")
            yield from observe(os.path.realpath(path))
        elif S_ISDIR(status.st_mode):
            entries = disk.listing(name)
            uncounted = {b".git"} | policy.uncounted_names(path, 0, entries)
            uncounted |= {
                os.path.basename(o) for o in outputs if (os.path.dirname(o) or b".") == name
            }
            yield Observation(name, kinds.FOLDER)
            yield listing_observation(name, entries, uncounted)
            for entry in counted_entries(entries, uncounted):
                yield from observe(os.path.join(path, entry[1:]))
        else:
            yield Observation(name, kinds.KIND, S_IFMT(status.st_mode))

    paths = [os.path.join(task.workspace, os.fsencode(path)) for path in task.options.inputs]
    if with_program and (program := _find_program(task)):
        paths.append(program)
    return [observation for path in paths for observation in observe(os.path.normpath(path))]


def unwatched_paths(task: Task) -> Callable[[bytes], bool]:
    """Tells the workspace's paths whose change means nothing: caches, git's objects and index."""
    policy = Policy(task, task.workspace)

    def is_unwatched(name: bytes) -> bool:
        touch = Touch(task.workspace + b"/" + name)
        is_gits = (b"/" + name).endswith((b"/.git/objects", b"/.git/index"))
        return is_gits or policy.is_ignored(touch, {})

    return is_unwatched


def check_inputs(
    observations: Sequence[Observation], disk: Disk, since_ns: int, own_writes: Container[bytes]
) -> None:
    """Raises UncacheableError if someone else has changed a declared file since that time."""
    for name, kind, *_ in observations:
        if kind in (kinds.FILE, kinds.LINK) and name not in own_writes:
            status = disk.status(name)
            if status is None or status.st_ctime_ns >= since_ns:
                raise UncacheableError(Reason.CHANGED_DURING_RUN, os.fsdecode(name))


def _find_program(task: Task) -> bytes | None:
    candidates = (
        os.path.join(task.folder, path) for path in search_path(task.argv[0], task.environment)
    )
    return next((path for path in candidates if os.path.isfile(path)), None)
