"""Finds the installers' caches, and keeps them in use across a mount."""

from __future__ import annotations

import os

from snapcache.capture.tools import installers
from snapcache.capture.variables import visible_variables
from snapcache.paths import is_within
from snapcache.process.launch import search_path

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
        for _, folders, within in installers.INSTALLER_CACHES
        if (folder := _first_of(folders, environment))
        for path in within
    ]
    for folder in temporary_folders(environment):
        paths += [f"{os.fsdecode(folder)}/{name}" for name in installers.TEMPORARY_LITTER]
    return paths


def adjusted_environment(task: Task, lines: Iterable[bytes]) -> Environment:
    """Nothing can be linked into a mount. Then pnpm would move its store into it, and uv warn.

    Under --clean-env, what it adds is also named in the task's options.
    """
    environment, added = visible_variables(task.environment, task.options), {}
    words = b" ".join((*lines, *task.argv)).replace(b"/", b" ").split()

    def uses(program: bytes, lockfile: bytes) -> bool:
        folders = {task.workspace, task.folder}
        return program in words or any(os.path.exists(f + b"/" + lockfile) for f in folders)

    if b"UV_LINK_MODE" not in environment and uses(b"uv", b"uv.lock"):
        added[b"UV_LINK_MODE"] = b"copy"
    home = _first_of(installers.PNPM_HOMES, environment)
    if (
        home
        and uses(b"pnpm", b"pnpm-lock.yaml")
        and not _names_a_pnpm_store(task.workspace, environment)
    ):
        # The first is for pnpm 10 and earlier.
        for name in (b"npm_config_store_dir", b"pnpm_config_store_dir"):
            added[name] = home + b"/store"
    if task.options.clean_env:
        task.options.pass_env = (*task.options.pass_env, *map(os.fsdecode, added))
    return {**task.environment, **added}


def read_only_host_for(task: Task, *, with_cache: bool) -> ReadOnlyHost:
    """`with_cache` lets snapcache itself store records from within the fork."""
    from snapcache.backends.overlay.read_only_host import ReadOnlyHost

    environment = visible_variables(task.environment, task.options)
    shared_memory = (b"/var/tmp", b"/dev/shm")
    private = sorted({*temporary_folders(environment), *map(os.path.realpath, shared_memory)})
    caches = [(program, folders) for program, folders, _ in installers.INSTALLER_CACHES]
    writable = []
    for program, folders in (*caches, *installers.BUILD_CACHES):
        folder = _first_of(folders, environment)
        if folder and folders is installers.PNPM_HOMES:
            folder += b"/store"
        is_private = any(is_within(folder, other) for other in private)
        if folder and (os.path.isdir(folder) or (not is_private and _make(folder, program, task))):
            writable.append(os.path.realpath(folder))
    for path in task.options.ignore:
        if path[:1] in "/~$" and (folder := _first_of([path], environment)):
            writable.append(os.path.realpath(folder))

    def is_apart(folder: bytes) -> bool:
        return not is_within(folder, task.workspace)

    writable = [folder for folder in writable if is_apart(folder) and folder not in private]
    if with_cache:
        writable.append(task.places.cache)
    return ReadOnlyHost(
        list(filter(is_apart, private)), writable, list(filter(is_apart, task.places.roots))
    )


def _make(cache: bytes, program: str, task: Task) -> bool:
    """A tool could not make its cache in a fork, where the folder above is read-only."""
    if is_within(cache, task.workspace):
        return False
    candidates = search_path(program.encode(), task.environment)
    if not any(os.access(path, os.X_OK) for path in candidates):
        return False
    try:
        os.makedirs(cache, exist_ok=True)
    except OSError:
        return False
    return True


def _first_of(folders: Iterable[str], environment: Environment) -> bytes:
    for folder in folders:
        head, slash, rest = os.fsencode(folder).partition(b"/")
        if head:
            head = environment.get(b"HOME" if head == b"~" else head[1:], b"")
            if head[:1] != b"/":
                continue
        return head + slash + rest
    return b""


def _names_a_pnpm_store(workspace: bytes, environment: Environment) -> bool:
    if any(name.lower().endswith(b"npm_config_store_dir") for name in environment):
        return True
    user = _first_of(("$XDG_CONFIG_HOME/pnpm", "~/.config/pnpm"), environment)
    for path in (
        workspace + b"/.npmrc",
        workspace + b"/pnpm-workspace.yaml",
        _first_of(("$npm_config_userconfig", "~/.npmrc"), environment),
        user + b"/rc",
        user + b"/config.yaml",
    ):
        try:
            with open(path, "rb") as file:
                if any(line.lstrip().startswith((b"store-dir", b"storeDir")) for line in file):
                    return True
        except OSError:
            continue
    return False
