"""A wasm task and its keys. Nothing of the host is in them, so a record serves every machine."""

from __future__ import annotations

import os
from stat import S_ISREG

from snapcache.errors import UsageError
from snapcache.paths import is_within, record_path
from snapcache.process import descriptors
from snapcache.records.key import Key
from snapcache.records.task import Task
from snapcache.version import __version__
from snapcache_store.digest import digest_descriptor, digest_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from typing import Any

    from snapcache.places import Places
    from snapcache.records.task import Options
    from snapcache.wasm.errors import WasmError
    from snapcache_store.digest import Digest
    from snapcache_store.stat_cache import StatCache

    # Absolute paths: a folder on the host, and where the guest finds it.
    Folders = Sequence[tuple[bytes, bytes]]

# Reports name this as the backend.
_IN_MEMORY = "memory"
STDIN_PART = "the file on stdin"
# Raised whenever a WASI call answers differently, so that earlier records no longer match.
_WASI_REVISION = 2


class WasmTask(Task):
    """A folder that is both an input and an output at one guest path is changed in place.

    `limits` are the fields of a `wasm.limits.Limits`, which a hit does not load.
    """

    def __init__(
        self,
        module: bytes,
        arguments: Sequence[bytes],
        options: Options,
        *,
        invoke: str | None,
        inputs: Folders,
        outputs: Folders,
        variables: Mapping[bytes, bytes],
        limits: Mapping[str, Any],
        seed: int,
        allow_log: bool,
        largest_module: int,
        workspace: bytes,
        places: Places,
    ) -> None:
        self.name = os.path.basename(module)
        call = () if invoke is None else (b"--invoke", os.fsencode(invoke))
        argv = (
            b"snapcache",
            b"wasm",
            self.name,
            *call,
            *((b"--", *arguments) if arguments else ()),
        )
        super().__init__(
            argv, options, workspace=workspace, folder=workspace, environment={}, places=places
        )
        options.backend = _IN_MEMORY
        self.module = os.path.realpath(module)
        self.arguments = arguments
        self.invoke = invoke
        self.inputs = [(os.path.realpath(folder), guest) for folder, guest in inputs]
        self.outputs = [(os.path.realpath(folder), guest) for folder, guest in outputs]
        self.variables = variables
        self.limits = limits
        self.seed = seed
        self.allow_log = allow_log
        self.largest_module = largest_module
        # What its records' paths are relative to. A record can't change anything above that.
        is_inside = all(is_within(folder, workspace) for folder, _ in self.outputs)
        self.root = workspace if is_inside else b"/"
        self._check_folders()

    @property
    def key_argv(self) -> Sequence[bytes]:
        """A guest knows no checkout."""
        return self.argv

    def at_root(self) -> Task:
        """With the root as its workspace, and the guest's variables."""
        return Task(
            self.argv,
            self.options,
            workspace=self.root,
            folder=self.root,
            environment=self.variables,
            places=self.places,
        )

    def _check_folders(self) -> None:
        for folder, _ in self.inputs:
            if not os.path.isdir(folder):
                raise UsageError(f"--in takes a folder, and {os.fsdecode(folder)} is none")
        for index, (folder, _) in enumerate(self.outputs):
            present = folder
            while not os.path.lexists(present):
                present = os.path.dirname(present)
            if not os.path.isdir(present):
                raise UsageError(f"--out takes a folder, and {os.fsdecode(present)} is none")
            for other, _ in self.outputs[:index]:
                if is_within(folder, other) or is_within(other, folder):
                    names = f"{os.fsdecode(other)} and {os.fsdecode(folder)}"
                    raise UsageError(f"the outputs {names} overlap; grant only the outer one")


class Usage:
    """What a guest has used, and the error that ended it, if one did."""

    fuel_used = 0
    peak_memory = 0
    failure: WasmError | None = None


def module_digest(task: WasmTask, stat_cache: StatCache | None) -> Digest:
    name = os.fsdecode(task.module)
    try:
        status = os.stat(task.module)
        if not S_ISREG(status.st_mode):
            raise UsageError(f"{name} is not a file; name a .wasm or .wat file")
        if status.st_size > task.largest_module:  # before it is hashed, which could take minutes
            raise UsageError(f"{name} is over the {task.largest_module >> 20} MiB of a module")
        return (stat_cache and stat_cache.digest(task.module, status)) or digest_file(task.module)
    except OSError as error:
        raise UsageError(f"the module {name} can't be read ({error.strerror})") from error


def keys_to_try(task: WasmTask, stat_cache: StatCache | None = None) -> Iterator[Key]:
    """Lazily, so that stdin is hashed only if no record does without it."""
    module = module_digest(task, stat_cache)
    yield key_of_wasm(task, module)
    if task.invoke is None and (stdin := stdin_content()) is not None:
        yield key_of_wasm(task, module, stdin)


def key_of_wasm(task: WasmTask, module: Digest, stdin: object = None) -> Key:
    """`stdin` is left out for a run that did not read it, which then serves whatever stdin is."""

    def placed(folders: Folders) -> list[tuple[bytes, bytes]]:
        return [(record_path(folder, task.root), guest) for folder, guest in folders]

    limits = task.limits
    parts: dict[str, object] = {
        "the module": module,
        # It fixes the engine: wasmtime's major version, its settings, and our WASI.
        "snapcache's version": (__version__, _WASI_REVISION),
        "--in": placed(task.inputs),
        "--out": (placed(task.outputs), task.root == task.workspace),
        "--fuel": limits["fuel"],
        "--timeout": limits["timeout"],
        "--memory": limits["memory"],
        "--max-output": limits["output"],
        "--max-log": limits["log"],
        "--seed": task.seed,
        "--allow-log": task.allow_log,
    }
    parts |= {"$" + os.fsdecode(name): value for name, value in task.variables.items()}
    if stdin is not None:
        parts[STDIN_PART] = stdin
    return Key(task.argv, task.relative_folder, parts)


def stdin_content() -> object:
    """What reading stdin would give; None if that can't be known without draining it."""
    kind = descriptors.kind_of(0)
    if kind != descriptors.FILE:
        return b"" if kind in (descriptors.NULL, descriptors.CLOSED) else None
    try:
        return digest_descriptor(0), os.lseek(0, 0, os.SEEK_CUR)
    except OSError:
        return None
