"""One step of a setup: its task, its key, and what it has installed."""

from __future__ import annotations

from snapcache.backends.stack import Layer, Stack
from snapcache.capture.tools import installers
from snapcache.engine.key_parts import host_parts, variable_parts
from snapcache.records.key import Key
from snapcache.records.task import Task
from snapcache.records.terms import TERMS
from snapcache.records.variables import name_matcher, visible_variables
from snapcache_store.errors import DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from snapcache.records.outcome import Outcome
    from snapcache_store.digest import Digest

GIT_CONFIG = b".git/config"
# Among a record's details: what it did to that file, whose other lines may hold a password.
GIT_EDITS = "git_edits"
# Of our own variables, those that end so let their holder write to the team cache.
_OWN_SECRETS = (b"_TOKEN", b"_KEY")


class Installed:
    """A setup record's details: lists of paths within the workspace."""

    # The format: each stored name, and the attribute that holds it.
    _STORED_NAMES = (
        ("outputs", "outputs"),
        ("made", "made"),
        ("removed", "removed"),
        ("holders", "holders"),
        ("unlayered", "unlayered"),
        ("changed", "changed"),
        ("compiled", "compiled"),
    )

    def __init__(
        self,
        *,
        outputs: Sequence[bytes] = (),
        made: Sequence[bytes] = (),
        removed: Sequence[bytes] = (),
        holders: Sequence[bytes] = (),
        unlayered: Sequence[bytes] = (),
        changed: Sequence[bytes] = (),
        compiled: Sequence[bytes] = (),
    ) -> None:
        # Output folders that it made or looked for. The workspace's own are hidden in a fork.
        self.outputs = outputs
        # The topmost of the new paths that it made elsewhere.
        self.made = made
        # What it removed from the workspace, or from earlier steps' layers.
        self.removed = removed
        # Files and links that hold a root; and the top paths below which bytecode does.
        self.holders = holders
        self.compiled = compiled
        # The workspace's own paths that it changed or removed.
        self.changed = changed
        # What it changed of git's own files, but for hooks and settings. No fork sees that.
        self.unlayered = unlayered

    def stored(self) -> dict[str, tuple[bytes, ...]]:
        return {name: tuple(getattr(self, attribute)) for name, attribute in self._STORED_NAMES}

    @staticmethod
    def checked(details: Mapping[str, Any]) -> Installed:
        """They may come from a team cache."""
        attributes = dict(Installed._STORED_NAMES)
        details = {name: paths for name, paths in details.items() if name not in (TERMS, GIT_EDITS)}
        for name, paths in details.items():
            is_known = name in attributes and isinstance(paths, tuple)
            if not is_known or not all(map(_is_plain_path, paths)):
                raise DamagedError("a setup's record is malformed")
        return Installed(**{attributes[name]: paths for name, paths in details.items()})


class Step:
    """`tree` is None unless it is in a store. `folder` is its layer; empty if it failed."""

    def __init__(self, task: Task, outcome: Outcome) -> None:
        self.task = task
        self.outcome = outcome
        self.installed = Installed()
        self.tree: Digest | None = None
        self.folder = b""
        # Over that lies a thin layer of the files that differ in this checkout, if any do.
        self.thin_tree: Digest | None = None
        self.thin_folder = b""
        self.seconds = 0.0

    def layers(self) -> list[tuple[Digest | None, bytes, Installed]]:
        thin = [(self.thin_tree, self.thin_folder, Installed())] if self.thin_tree else []
        return [(self.tree, self.folder, self.installed), *thin]

    @property
    def line(self) -> bytes:
        return self.task.argv[-1]


def stack_of(base: bytes, layers: Sequence[tuple[bytes, Installed]], *hidden: bytes) -> Stack:
    return Stack(
        base,
        [
            Layer(folder, installed.removed, installed.holders, installed.changed)
            for folder, installed in layers
        ],
        {*hidden, *(path for _, installed in layers for path in installed.outputs)},
    )


def step_task(task: Task, line: bytes, folder: bytes) -> Task:
    """A setup runs strangers' install scripts, so it is not given our own secrets unasked."""
    environment = dict(task.environment)
    for name in task.environment:
        is_ours = name.startswith(b"SNAPCACHE_") and name.endswith(_OWN_SECRETS)
        if is_ours and not name_matcher((*task.options.pass_env, *task.options.env))(name):
            del environment[name]
    if b"PWD" in environment and folder != task.folder:
        environment[b"PWD"] = folder
    options = task.options.copy()
    options.allow_network, options.strict = True, False
    return Task(
        (b"sh", b"-c", line),
        options,
        workspace=task.workspace,
        folder=folder,
        environment=environment,
        places=task.places,
    )


def step_key(task: Task, backend: str, base: Digest | None, step_before: bytes) -> Key:
    """`step_before` is the name of that step's record."""
    options, line = task.options, task.argv[-1].replace(b"${", b"$")
    is_named = name_matcher(options.env)
    is_read = name_matcher(installers.INSTALLER_VARIABLES)
    is_unkeyed = name_matcher((*options.ignore_env, *options.pass_env))
    variables = {
        name: value
        for name, value in visible_variables(task.environment, options).items()
        if is_named(name) or ((is_read(name) or _expands(line, name)) and not is_unkeyed(name))
    }
    parts = {
        **host_parts(),
        **variable_parts(variables, task.roots),
        "--clean-env": options.clean_env,
        "--input": sorted(options.inputs),
        "--output": sorted(options.outputs),
        "--from": base,
        "the step before it": step_before,
        "the backend": backend,
        "the lists in the settings": options.ignore,
    }
    return Key(task.key_argv, task.relative_folder, parts)


def _expands(line: bytes, name: bytes) -> bool:
    rests = line.split(b"$" + name)[1:]
    return any(not rest[:1].isalnum() and rest[:1] != b"_" for rest in rests)


def _is_plain_path(path: object) -> bool:
    return (
        isinstance(path, bytes)
        and b"\0" not in path
        and {b"", b".", b".."}.isdisjoint(path.split(b"/"))
    )
