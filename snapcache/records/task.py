"""A command to cache, with all that is known about it before it runs."""

from __future__ import annotations

import os

from snapcache.paths import record_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from snapcache.places import Places


class Options:
    """Only values that differ from these defaults are held, so `vars` is their stored form."""

    backend: str = "native"
    ephemeral: bool = False
    in_fork: bool = False
    refresh: bool = False
    no_cache: bool = False
    timeout: float | None = None
    strict: bool = False
    allow_network: bool = False
    clean_env: bool = False
    env: Sequence[str] = ()
    pass_env: Sequence[str] = ()
    # Paths are absolute, or relative to the workspace.
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    # Additions to the built-in lists.
    ignore: Sequence[str] = ()
    ignore_env: Sequence[str] = ()
    overwriters: Sequence[str] = ()
    comparers: Sequence[str] = ()

    def __init__(self, **values: Any) -> None:
        vars(self).update(item for item in values.items() if item[1] != getattr(Options, item[0]))


class Task:
    """`workspace` and `folder` are real, absolute paths. `environment` is the caller's."""

    def __init__(
        self,
        argv: Sequence[bytes],
        options: Options,
        *,
        workspace: bytes,
        folder: bytes,
        environment: Mapping[bytes, bytes],
        places: Places,
    ) -> None:
        self.argv = tuple(argv)
        self.options = options
        self.workspace = workspace
        self.folder = folder
        self.environment = environment
        self.places = places

    @property
    def relative_folder(self) -> bytes:
        return record_path(self.folder, self.workspace)

    @property
    def scratch_parents(self) -> tuple[bytes, ...]:
        temporary = os.path.realpath(self.environment.get(b"TMPDIR") or b"/tmp")
        return self.places.scratch, temporary, b"/tmp"
