"""What this process was started with, and where."""

from __future__ import annotations

import os
import time

from snapcache.errors import UsageError
from snapcache.places import Places
from snapcache.process.descriptors import reserve_standard_streams
from snapcache.records.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from snapcache.records.task import Options

SETTINGS_NAME = b"snapcache.toml"
MAX_SETTINGS_SIZE = 1 << 20


class Context:
    def __init__(
        self,
        words: Sequence[str],
        environment: Mapping[bytes, bytes] | None = None,
        workspace: bytes = b"",
    ) -> None:
        self.began = time.monotonic()
        reserve_standard_streams()
        self.words = words
        self.environment = _original_environment() if environment is None else dict(environment)
        self.places = Places(self.environment)
        try:
            self.folder = os.getcwdb()
        except FileNotFoundError:
            raise UsageError("the working directory has been removed; cd to another") from None
        home = self.environment.get(b"HOME") or os.path.expanduser(b"~")
        self.workspace = workspace or find_workspace(self.folder, os.path.realpath(home))
        self.project_file = os.path.join(self.workspace, SETTINGS_NAME)
        configuration = self.environment.get(b"XDG_CONFIG_HOME") or home + b"/.config"
        self.user_file = configuration + b"/snapcache/" + SETTINGS_NAME
        self._files: dict[bytes, bytes] = {}

    def settings_bytes(self, path: bytes) -> bytes:
        """Read once, so that all of one invocation sees one version. Empty if there is none."""
        if path not in self._files:
            self._files[path] = _read_settings(path, may_be_denied=path == self.user_file)
        return self._files[path]

    def task(self, argv: Sequence[bytes], options: Options, folder: bytes = b"") -> Task:
        environment = self.environment
        if folder and folder != self.folder and b"PWD" in environment:
            environment = {**environment, b"PWD": folder}
        return Task(
            argv,
            options,
            workspace=self.workspace,
            folder=folder or self.folder,
            environment=environment,
            places=self.places,
        )


def find_workspace(folder: bytes, home: bytes) -> bytes:
    """Never / or the home folder by inference: a dotfiles repository is no project."""
    candidates = [folder]
    while (parent := os.path.dirname(candidates[-1])) not in (b"/", home, candidates[-1]):
        candidates.append(parent)
    for marker in (SETTINGS_NAME, b".git"):
        for candidate in candidates:
            if os.access(candidate + b"/" + marker, os.F_OK):
                return candidate
    return folder


def _original_environment() -> dict[bytes, bytes]:
    """As it was before Python added LC_CTYPE."""
    try:
        with open("/proc/self/environ", "rb", buffering=0) as file:
            entries = file.read().split(b"\0")
    except OSError:
        return dict(os.environb)
    pairs = (entry.partition(b"=") for entry in entries)
    return {name: value for name, equals, value in pairs if name and equals}


def _read_settings(path: bytes, *, may_be_denied: bool) -> bytes:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            data = file.read(MAX_SETTINGS_SIZE + 1) or b""
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        # Under `su` or `sudo`, HOME may be someone else's.
        if may_be_denied and not os.path.lexists(path):
            return b""
        raise UsageError(
            f"{os.fsdecode(path)} can't be read ({error.strerror}); mend or remove it"
        ) from error
    if len(data) > MAX_SETTINGS_SIZE:
        raise UsageError(f"{os.fsdecode(path)} is larger than 1 MiB; is it really a settings file?")
    return data
