"""Finds the installers' caches, and keeps them in use across a mount."""

from __future__ import annotations

import os

from snapcache.capture.tools import installers
from snapcache.capture.tools.profile import first_of
from snapcache.paths import is_within
from snapcache.process.launch import search_path
from snapcache.records.variables import visible_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from snapcache.backends.overlay.read_only_host import ReadOnlyHost
    from snapcache.records.task import Task

    Environment = Mapping[bytes, bytes]


def output_root(path: bytes, declared: Iterable[bytes] = ()) -> bytes:
    """The outermost output folder that a workspace path is in; empty if there is none."""
    roots = [root for root in declared if is_within(path, root)]
    framed = b"/%s/" % path
    for name in installers.OUTPUT_NAMES:
        if (at := framed.find(b"/%s/" % name)) >= 0:
            roots.append(path[: at + len(name)])
    return min(roots, default=b"")


def temporary_folders(environment: Environment) -> list[bytes]:
    chosen = environment.get(b"TMPDIR", b"")
    folders = {os.path.realpath(path) for path in (b"/tmp", chosen) if path[:1] == b"/"}
    return sorted(folders - {b"/"})


def ignored_paths(environment: Environment) -> list[str]:
    """For `Options.ignore`."""
    paths = [
        os.fsdecode(folder) + "/" + path
        for installer in installers.INSTALLERS
        for cache in installer.caches
        if (folder := first_of(cache.folders, environment))
        for path in cache.paths
    ]
    for folder in temporary_folders(environment):
        paths += [f"{os.fsdecode(folder)}/{name}" for name in installers.TEMPORARY_LITTER]
    return [*paths, *installers.NETWORK_FILES]


def adjusted_environment(task: Task, lines: Iterable[bytes]) -> Environment:
    """The task's, with what installers need in a mount.

    Under --clean-env, what it adds is also named in the task's options.
    """
    environment = visible_variables(task.environment, task.options)
    added = installers.variables_for_mount(task, lines, environment)
    if task.options.clean_env:
        task.options.pass_env = (*task.options.pass_env, *map(os.fsdecode, added))
    return {**task.environment, **added}


def read_only_host_for(task: Task, *, with_cache: bool) -> ReadOnlyHost:
    """`with_cache` lets snapcache itself store records from within the fork."""
    from snapcache.backends.overlay.read_only_host import ReadOnlyHost

    environment = visible_variables(task.environment, task.options)
    private = _private_folders(task, environment)
    writable = make_caches(task)
    for path in task.options.ignore:
        if path[:1] in "/~$" and (folder := first_of([path], environment)):
            writable.append(os.path.realpath(folder))

    def is_apart(folder: bytes) -> bool:
        return not is_within(folder, task.workspace)

    writable = [folder for folder in writable if is_apart(folder) and folder not in private]
    if with_cache:
        writable.append(task.places.cache)
    return ReadOnlyHost(
        list(filter(is_apart, private)), writable, list(filter(is_apart, task.places.roots))
    )


def make_caches(task: Task) -> list[bytes]:
    """Those that are there afterwards. A setup that saw one missing would be stale at once."""
    environment = visible_variables(task.environment, task.options)
    private, present = _private_folders(task, environment), []
    for program, folder in installers.writable_caches(environment):
        is_private = any(is_within(folder, other) for other in private)
        # A folder of the system's is used only if the tool has made it.
        may_be_made = not is_private and not folder.startswith(b"/usr/")
        if os.path.isdir(folder) or (may_be_made and _make(folder, program, task)):
            present.append(os.path.realpath(folder))
    return present


def _private_folders(task: Task, environment: Environment) -> list[bytes]:
    others = (b"/var/tmp", b"/dev/shm", *installers.probed_folders(task, environment))
    return sorted({*temporary_folders(environment), *map(os.path.realpath, others)})


def _make(cache: bytes, program: str, task: Task) -> bool:
    """A tool could not make its cache in a fork, where the folder above is read-only."""
    if is_within(cache, task.workspace):
        return False
    # corepack may stand in for any of Node's package managers.
    names = (program.encode(), *[b"corepack"] * (program.encode() in task.argv))
    candidates = (path for name in names for path in search_path(name, task.environment))
    if not any(os.access(path, os.X_OK) for path in candidates):
        return False
    try:
        os.makedirs(cache, exist_ok=True)
    except OSError:
        return False
    return True
