"""What one check is given, and how it states what it expects."""

from __future__ import annotations

import errno
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, wraps
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from snapcache.errors import UnavailableError
from snapcache.sandbox.errors import NativeCommandError
from snapcache.sandbox.files import Files
from snapcache.sandbox.handle import Sandbox, attach_sandbox, open_sandbox

Error = TypeVar("Error", bound=BaseException)

# Long enough for a loaded machine. Only a failing check waits this long.
PATIENCE_SECONDS = 30
# Shows that it lives, for longer than any check waits.
HEARTBEAT = "i=0; while [ $i -lt 900 ]; do echo >> beats; sleep 0.05; i=$((i + 1)); done"


class Trial:
    """`folder` is on the host, and holds `top.txt`, `src/a.txt`, `src/deep/b.txt`, `probe.wat`."""

    def __init__(
        self, choice: Mapping[str, Any], place: Path, shared: Path, cleanup: ExitStack
    ) -> None:
        self._choice = choice
        self.backend: str = choice["backend"]
        self.place = place
        self.folder = place / "project"
        self.snapcache_dir = shared
        self._cleanup = cleanup
        (self.folder / "src/deep").mkdir(parents=True)
        for name, text in (("top.txt", "top\n"), ("src/a.txt", "a\n"), ("src/deep/b.txt", "b\n")):
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o644)
        probe = resources.files(__package__).joinpath("probe.wat").read_bytes()
        (self.folder / "probe.wat").write_bytes(probe)

    @cached_property
    def box(self) -> Sandbox:
        return self.open()

    @property
    def fs(self) -> Files:
        return self.box.fs

    def open(self, **options: Any) -> Sandbox:
        origin = {} if "snapshot" in options else {"folder": self.folder}
        options = {**self._choice, **origin, **options}
        return self.owning(open_sandbox(snapcache_dir=self.snapcache_dir, **options))

    def attach(self, name: str, **options: Any) -> Sandbox:
        return self.owning(attach_sandbox(name, snapcache_dir=self.snapcache_dir, **options))

    def owning(self, sandbox: Sandbox) -> Sandbox:
        return self._cleanup.enter_context(sandbox)

    def output(self, command: str | list[str], **options: Any) -> str:
        """Of a command that must succeed."""
        result = self.box.exec(command, timeout=PATIENCE_SECONDS, **options)
        same((result.exit_code, result.stderr), (0, b""))
        return result.stdout.decode()

    def streams(self, stdout: bytes, stderr: bytes) -> tuple[bytes, bytes]:
        """What arrives of a native command that writes the one and then the other."""
        return (stdout + stderr, b"") if self.box.traits.combines_output else (stdout, stderr)

    def is_beating(self) -> bool:
        """Whether a HEARTBEAT, which has begun, goes on. Only one that should is waited for."""
        beats = self.fs.read("beats")
        time.sleep(0.3)
        if self.box.traits.cancels:
            return self.fs.read("beats") != beats
        return eventually(lambda: self.fs.read("beats") != beats, seconds=3)


Check = Callable[[Trial], None]


def native(check: Check) -> Check:
    """Where native commands are declared absent, the check must end in the typed refusal."""

    @wraps(check)
    def as_declared(trial: Trial) -> None:
        if trial.box.traits.native_commands:
            check(trial)
            return
        with raises(NativeCommandError):
            check(trial)

    return as_declared


def interactive(check: Check) -> Check:
    """Where that trait is declared false, the check must end in the typed refusal."""

    @wraps(check)
    def as_declared(trial: Trial) -> None:
        if trial.box.traits.interactive:
            check(trial)
            return
        with raises(UnavailableError):
            check(trial)

    return native(as_declared)


def edit(box: Sandbox) -> None:
    box.fs.write("src/a.txt", "edited")
    box.fs.write("new/tool", "tool")
    box.fs.chmod("new/tool", 0o755)
    box.fs.symlink("new/tool", "link")
    box.fs.rm("src/deep", recursive=True)


def same(found: object, expected: object) -> None:
    """Not `assert`, which `python -O` drops."""
    if found != expected:
        raise AssertionError(f"expected {expected!r:.300}, and found {found!r:.300}")


@contextmanager
def raises(kind: type[Error]) -> Iterator[list[Error]]:
    """Afterwards the list holds the error."""
    caught: list[Error] = []
    try:
        yield caught
    except kind as error:
        caught.append(error)
    else:
        raise AssertionError(f"expected {kind.__name__}, and nothing was raised")


def fails(code: str, operation: Callable[..., object], *arguments: object) -> None:
    with raises(OSError) as caught:
        operation(*arguments)
    same(errno.errorcode.get(caught[0].errno or 0), code)
    same(caught[0].filename in arguments, True)


def eventually(condition: Callable[[], bool], seconds: float = PATIENCE_SECONDS) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return holds
