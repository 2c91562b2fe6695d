"""What `run`, `fork` or `wasm` is to do, once flags and settings have been read."""

from __future__ import annotations

import os

from snapcache.errors import UsageError
from snapcache.paths import is_within
from snapcache.records.storable import Storable
from snapcache.records.task import Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from snapcache.engine.wasm.task import WasmTask
    from snapcache.records.task import Task
    from snapcache.settings.context import Context

RUN, FORK, WASM = "run", "fork", "wasm"


class Plan(Storable):
    """It is remembered, so it holds no secret, and nothing that was learnt from the workspace."""

    STORED_NAMES = (
        ("verb", "verb"),
        ("argv", "argv"),
        ("folder", "folder"),
        ("folder_source", "folder_source"),
        ("options", "options"),
        ("recipe", "recipe"),
        ("wasm", "wasm"),
        ("quiet", "quiet"),
        ("report", "report"),
        ("trace", "trace"),
        ("remote", "remote"),
        ("verify_rate", "verify_rate"),
        ("cache_limits", "cache_limits"),
    )

    def __init__(self) -> None:
        self.verb = RUN
        self.argv: Sequence[bytes] = ()
        # The working folder; or a named task's as it was written, with where that was.
        self.folder = b""
        self.folder_source = ""
        # Stored Options, a stored Recipe, and what a WasmTask is made of.
        self.options: Mapping[str, Any] = {}
        self.recipe: Mapping[str, Any] = {}
        self.wasm: Mapping[str, Any] = {}
        self.quiet = False
        self.report: str | None = None
        self.trace: str | None = None
        # See `team.choice.remote_plan`. Empty if there is no team cache.
        self.remote: Mapping[str, Any] = {}
        self.verify_rate = 0.0
        # The size and the age.
        self.cache_limits: tuple[int, float] | None = None

    def task(self, context: Context) -> Task:
        """Checks what may have changed since the plan was made."""
        if self.verb == WASM:
            return self.wasm_task(context)
        folder = self.folder
        if self.folder_source:
            folder = os.path.realpath(os.path.join(context.workspace, self.folder))
            if not os.path.isdir(folder) or not is_within(folder, context.workspace):
                raise UsageError(
                    f"{self.folder_source}: `folder` must be a folder within the workspace"
                )
        return context.task(self.argv, Options.from_stored(self.options), folder)

    def wasm_task(self, context: Context) -> WasmTask:
        from snapcache.engine.wasm.task import WasmTask

        wasm = self.wasm
        return WasmTask(
            wasm["module"],
            self.argv,
            Options.from_stored(self.options),
            invoke=wasm["invoke"],
            inputs=wasm["inputs"],
            outputs=wasm["outputs"],
            variables=_guest_variables(context, wasm["variables"]),
            limits=wasm["limits"],
            seed=wasm["seed"],
            allow_log=wasm["allow_log"],
            largest_module=wasm["largest_module"],
            workspace=context.workspace,
            places=context.places,
        )


def _guest_variables(
    context: Context, entries: Sequence[str | tuple[int, int]]
) -> dict[bytes, bytes]:
    """An entry is NAME, NAME=VALUE, or the word and the letter at which one was typed."""
    variables = {}
    for entry in entries:
        text = entry if isinstance(entry, str) else context.words[entry[0]][entry[1] :]
        name, equals, value = os.fsencode(text).partition(b"=")
        if not name:
            raise UsageError("--env needs a name, as in --env MODE=fast")
        if equals or name in context.environment:
            variables[name] = value if equals else context.environment[name]
    return variables
