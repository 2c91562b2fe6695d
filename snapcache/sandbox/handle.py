"""The sandbox that callers hold, and the functions that give them one."""

from __future__ import annotations

import os
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

from snapcache.errors import UsageError
from snapcache.forks.edits import ADDED, DELETED, MODIFIED
from snapcache.forks.snapshots import catalog
from snapcache.sandbox import commands, opening
from snapcache.sandbox.commands import CommandLine, Variables
from snapcache.sandbox.errors import FallbackWarning, finding_snapshot, own_failures
from snapcache.sandbox.files import Files
from snapcache.sandbox.providers.contract import Command, Traits
from snapcache.sandbox.providers.instance import Instance
from snapcache.sandbox.providers.origin import Origin
from snapcache.sandbox.providers.paths import StrPath, existing_folder, normalise
from snapcache.sandbox.results import Change, ExecResult, Timing

OnTiming = Callable[[Timing], object]

_KINDS: dict[str, Literal["added", "modified", "deleted"]] = {
    ADDED: "added",
    MODIFIED: "modified",
    DELETED: "deleted",
}


@dataclass(frozen=True)
class _Habits:
    """What a fork takes over from its parent, and what is not stored with a name."""

    cwd: bytes
    fallback: str | None
    on_timing: OnTiming | None


class Sandbox:
    """Get one from `open_sandbox` or `attach_sandbox`, and close it. Threads may share it."""

    def __init__(self, instance: Instance, habits: _Habits) -> None:
        self._instance = instance
        self._habits = habits
        self.fs = Files(instance, habits.cwd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Sandbox {self.name or '(unnamed)'} on {self.backend}>"

    @property
    def name(self) -> str | None:
        return self._instance.name

    @property
    def backend(self) -> str:
        return self._instance.backend

    @property
    def traits(self) -> Traits:
        return self._instance.traits

    @property
    def root(self) -> str:
        """The path at which commands find what `fs` calls `/`."""
        return os.fsdecode(self._instance.root)

    def exec(
        self,
        command: CommandLine,
        *,
        cwd: StrPath = ".",
        env: Variables | None = None,
        stdin: bytes | str = b"",
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> ExecResult:
        """Run a shell line or an argv to its end. A failing exit code is a result, not an error.

        `env` changes the caller's environment for this command; None removes a variable. A
        program whose name ends in .wasm or .wat runs as WASI, and sees only `env` and `cwd`.
        """
        instance, began = self._instance, time.monotonic()
        argv, run = commands.argv_of(command), commands.Run(instance, timeout, cancel)
        is_wasm = commands.is_wasm(argv)
        fallback = None if is_wasm or instance.traits.native_commands else self._habits.fallback
        with instance.in_use(writes=True):
            folder = commands.folder_at(instance, cwd, self._habits.cwd)
            environment = (
                commands.environment_with({}, env)
                if is_wasm
                else commands.native_environment(instance, folder, env)
            )
            request = Command(
                argv=argv,
                folder=folder,
                environment=environment,
                stdin=commands.input_of(stdin),
                emit=run.emit,
                should_stop=run.should_stop,
            )
            if run.should_stop():
                run.raise_if_stopped()
            if fallback:
                text = f"{self.backend} can't run {os.fsdecode(argv[0])}, so {fallback} runs it"
                warnings.warn(text, FallbackWarning, stacklevel=2)
                status = run.elsewhere(fallback, request, env)
            else:
                status = run.wasm(request) if is_wasm else run.native(instance, request)
        run.raise_if_stopped()
        return ExecResult(
            exit_code=status,
            stdout=b"".join(run.output[1]),
            stderr=b"".join(run.output[2]),
            seconds=time.monotonic() - began,
            backend=fallback or self.backend,
        )

    def changes(self) -> list[Change]:
        """Each path whose kind, mode or content differs from the origin's, sorted."""
        with self._instance.in_use(), own_failures():
            edits = self._instance.changes()
        return [Change(path=os.fsdecode(path), kind=_KINDS[how]) for how, path in edits]

    def snapshot(self, name: str | None = None) -> str:
        """Save the files as a named snapshot, and return its name, which is made up if need be."""
        name = f"sandbox-{os.urandom(8).hex()}" if name is None else name
        opening.check_name(name, "snapshot")
        with self._instance.in_use(), own_failures():
            self._instance.snapshot(name)
        return name

    def fork(self, name: str | None = None) -> Sandbox:
        """A new sandbox on the same backend, with the same files and the same changes."""
        began = time.monotonic()
        with self._instance.in_use(), own_failures():
            opening.check_is_free(self._instance.places, name)
            twin = self._instance.fork(name)
        return _ready(twin, self._habits, "create", began)

    def close(self) -> None:
        """Cancel its commands and end its processes. Without a name, its files go too."""
        self._instance.close(keep=self.name is not None)


def open_sandbox(
    folder: StrPath | None = None,
    *,
    snapshot: str | None = None,
    backend: str = "overlay",
    name: str | None = None,
    cwd: StrPath = "/",
    fallback: str | None = None,
    on_timing: OnTiming | None = None,
    snapcache_dir: StrPath | None = None,
) -> Sandbox:
    """Make a sandbox over a folder, over a snapshot, or empty. With a `name` it lasts."""
    began = time.monotonic()
    if snapshot is not None:
        opening.check_name(snapshot, "snapshot")
    origin = Origin(b"" if folder is None else existing_folder(folder), snapshot or "")
    habits = _checked_habits(cwd, fallback, on_timing)
    with own_failures():
        instance = opening.create_instance(opening.places_at(snapcache_dir), backend, name, origin)
    return _ready(instance, habits, "create", began)


def attach_sandbox(
    name: str,
    *,
    cwd: StrPath = "/",
    fallback: str | None = None,
    on_timing: OnTiming | None = None,
    snapcache_dir: StrPath | None = None,
) -> Sandbox:
    """Wake a named sandbox, or a named fork of the command line. It has one user at a time."""
    began, habits = time.monotonic(), _checked_habits(cwd, fallback, on_timing)
    with own_failures():
        instance = opening.wake_instance(opening.places_at(snapcache_dir), name)
    return _ready(instance, habits, "wake", began)


def list_sandboxes(*, snapcache_dir: StrPath | None = None) -> list[str]:
    """The names that `attach_sandbox` takes, sorted."""
    with own_failures():
        return opening.names_in_use(opening.places_at(snapcache_dir))


def remove_sandbox(name: str, *, snapcache_dir: StrPath | None = None) -> None:
    """Remove a closed, named sandbox. The folder that it was opened over stays."""
    with own_failures():
        opening.remove_instance(opening.places_at(snapcache_dir), name)


def remove_snapshot(name: str, *, snapcache_dir: StrPath | None = None) -> None:
    """Sandboxes that were opened over it keep working."""
    opening.check_name(name, "snapshot")
    places = opening.places_at(snapcache_dir)
    with own_failures(), finding_snapshot():
        catalog.remove(places, name)


def _checked_habits(cwd: StrPath, fallback: str | None, on_timing: OnTiming | None) -> _Habits:
    if fallback is not None and not opening.traits_of(fallback).native_commands:
        raise UsageError(f"the fallback must run native commands, and {fallback} does not")
    return _Habits(normalise(cwd, b""), fallback, on_timing)


def _ready(
    instance: Instance, habits: _Habits, event: Literal["create", "wake"], began: float
) -> Sandbox:
    sandbox = Sandbox(instance, habits)
    instance.close_at_exit()
    try:
        if habits.on_timing:
            habits.on_timing(Timing(event=event, seconds=time.monotonic() - began))
    except BaseException:
        sandbox.close()
        raise
    return sandbox
