"""The sandbox that callers hold, and the functions that give them one."""

from __future__ import annotations

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from snapcache.errors import UnsettledError, UsageError
from snapcache.forks.edits import ADDED, DELETED, MODIFIED
from snapcache.forks.snapshots import catalog
from snapcache.paths import within_any
from snapcache.sandbox import opening
from snapcache.sandbox.commands import CommandLine, Variables
from snapcache.sandbox.errors import ConflictError, finding_snapshot, own_failures, setup_failure
from snapcache.sandbox.files import Files
from snapcache.sandbox.patches import patch_of
from snapcache.sandbox.ports import Ports
from snapcache.sandbox.process import Process
from snapcache.sandbox.providers.contract import Traits
from snapcache.sandbox.providers.instance import Instance
from snapcache.sandbox.providers.origin import Origin
from snapcache.sandbox.providers.paths import StrPath, encoded, existing_folder, normalise
from snapcache.sandbox.providers.tree_instance import TreeInstance
from snapcache.sandbox.results import Change, ExecResult, Timing
from snapcache.sandbox.running import Run
from snapcache.writing.errors import WriteError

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
        self._ports = Ports(instance)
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
        cache: bool = False,
    ) -> ExecResult:
        """Run a shell line or an argv to its end. A failing exit code is a result, not an error.

        `env` changes the caller's environment for this command; None removes a variable. A
        program whose name ends in .wasm or .wat runs as WASI, and sees only `env` and `cwd`.
        """
        return self._run(command, cwd, env, stdin, timeout, cancel, cache).result()

    def spawn(
        self,
        command: CommandLine,
        *,
        cwd: StrPath = ".",
        env: Variables | None = None,
        stdin: bytes | str | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
        cache: bool = False,
        pty: bool = False,
    ) -> Process:
        """Start a command, and return at once. Without `stdin`, its input stays open."""
        run = self._run(command, cwd, env, b"" if stdin is None else stdin, timeout, cancel, cache)
        return Process(run, wants_input=stdin is None, wants_terminal=pty)

    def expose(self, port: int) -> int:
        """A port of the host's loopback that leads to this TCP port of the sandbox's."""
        with self._instance.in_use(uses_files=False):
            return self._ports.expose(port)

    def changes(self) -> list[Change]:
        """Each path whose kind, mode or content differs from the origin's, sorted."""
        with self._instance.in_use(), own_failures():
            edits = self._instance.changes()
        return [Change(path=os.fsdecode(path), kind=_KINDS[how]) for how, path in edits]

    def diff(self, paths: Sequence[StrPath] = ()) -> bytes:
        """The changes as a patch for `git apply`: all, or those at and below these paths."""
        if isinstance(paths, str | bytes) or not isinstance(paths, Iterable):
            raise UsageError(f"`paths` must be a list, as in diff(['src']), not {paths!r:.80}")
        instance, chosen = self._instance, {normalise(path, self._habits.cwd) for path in paths}
        with instance.in_use(), own_failures():
            changed = [path for _, path in instance.changes() if b".git" not in path.split(b"/")]
            if chosen and b"" not in chosen:
                changed = [path for path in changed if within_any(path, chosen)]
            return patch_of(changed, instance.originals(changed), instance.storage)

    def apply(self) -> None:
        """Write the changes to the folder that it was opened over. A newer edit there is kept."""
        said: list[str] = []
        try:
            with self._instance.in_use(uses_files=False), own_failures():
                self._instance.apply(said.append)
        except UnsettledError as error:
            conflict = ConflictError(str(error))
            conflict.paths = list(map(os.fsdecode, error.paths))
            raise conflict from None
        except WriteError as error:
            raise error.advising("the sandbox's changes", "call `apply` again") from error
        finally:
            for text in said:
                warnings.warn(text, stacklevel=2)

    def checkpoint(self) -> str:
        """A mark for `restore`. It lasts as long as this sandbox."""
        with self._instance.in_use(uses_files=False), own_failures():
            return self._instance.checkpoint()

    def restore(self, mark: str) -> None:
        """Make the files what they were at that checkpoint. Processes keep running."""
        if not isinstance(mark, str):
            raise UsageError(f"a mark is the text that `checkpoint` returned, not {mark!r:.80}")
        with self._instance.in_use(writes=True), own_failures():
            self._instance.restore(mark)

    def snapshot(self, name: str | None = None) -> str:
        """Save the files as a named snapshot, and return its name, which is made up if need be."""
        name = f"sandbox-{os.urandom(8).hex()}" if name is None else name
        opening.check_name(name, "snapshot")
        with self._instance.in_use(uses_files=False), own_failures():
            self._instance.snapshot(name)
        return name

    def fork(self, name: str | None = None) -> Sandbox:
        """A new sandbox on the same backend, with the same files and the same changes."""
        began = time.monotonic()
        with self._instance.in_use(uses_files=False), own_failures():
            opening.check_is_free(self._instance.places, name)
            twin = self._instance.fork(name)
        twin.given_variables |= self._instance.given_variables
        return _ready(twin, self._habits, "create", began)

    def close(self) -> None:
        """Cancel its commands and end its processes. Without a name, its files go too."""
        self._instance.close(keep=self.name is not None)

    def _run(
        self,
        command: CommandLine,
        cwd: StrPath,
        env: Variables | None,
        stdin: bytes | str,
        timeout: float | None,
        cancel: threading.Event | None,
        cache: bool,
    ) -> Run:
        run = Run(self._instance, command, timeout, cancel, self._habits.fallback)
        run.prepare(cwd, self._habits.cwd, env, stdin, cache=cache)
        return run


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
    frozen: bool = False,
    setup: str | Sequence[str] = (),
    network: Literal["shared", "private"] = "shared",
    shell: bool = False,
    options: Mapping[str, object] | None = None,
) -> Sandbox:
    """Make a sandbox over a folder, over a snapshot, or empty. With a `name` it lasts."""
    began = time.monotonic()
    if snapshot is not None:
        opening.check_name(snapshot, "snapshot")
    if not isinstance(backend, str):
        raise UsageError(f"`backend` must be a name, such as 'overlay', not {backend!r:.80}")
    if network not in ("shared", "private"):
        raise UsageError(f'`network` must be "shared" or "private", not {network!r:.80}')
    if shell and fallback:
        raise UsageError("the shell and a fallback would both run every command; choose one")
    if not isinstance(options, Mapping | None):
        raise UsageError(f"`options` must be a dict, not {options!r:.80}")
    origin = Origin(
        b"" if folder is None else existing_folder(folder),
        snapshot or "",
        is_frozen=bool(frozen),
        setup=_setup_lines(setup),
        has_private_network=network == "private",
        has_shell=bool(shell),
        options=options or {},
    )
    habits = _checked_habits(cwd, fallback, on_timing)
    with own_failures():
        instance = opening.create_instance(opening.places_at(snapcache_dir), backend, name, origin)
    if origin.setup and isinstance(instance, TreeInstance):
        _set_up(instance, origin, fallback)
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


def _setup_lines(setup: str | Sequence[str] | None) -> tuple[bytes, ...]:
    lines = [setup] if isinstance(setup, str) else setup or ()
    if not isinstance(lines, Sequence) or not all(isinstance(x, str) and x.strip() for x in lines):
        raise UsageError(f"`setup` must be a shell line, or a list of them, not {setup!r:.80}")
    return tuple(encoded(line, "a line of `setup`") for line in lines)


def _set_up(instance: TreeInstance, origin: Origin, fallback: str | None) -> None:
    """Where no layer can be mounted, the lines run each time."""
    try:
        for line in origin.setup_lines():
            run = Run(instance, os.fsdecode(line), None, None, fallback)
            run.prepare("/", b"", None, b"", cache=False)
            if (result := run.result()).exit_code:
                output = result.stdout + result.stderr
                raise setup_failure(line, f"exit code {result.exit_code}", output)
        with own_failures():
            instance.start_anew()
    except BaseException:
        instance.close(keep=False)
        raise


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
        for text in instance.warnings:
            warnings.warn(text, stacklevel=3)
        if habits.on_timing:
            habits.on_timing(Timing(event=event, seconds=time.monotonic() - began))
    except BaseException:
        sandbox.close()
        raise
    return sandbox
