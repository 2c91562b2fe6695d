"""The keys of a subtask. Each holds more of its streams, for a program that knows more."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cache

from snapcache.capture.tools.subtasks import (
    ignores_login,
    tunes_for_this_processor,
    without_job_slots,
)
from snapcache.engine.key_parts import host_parts, settings_part, variable_parts
from snapcache.named_tuple import NamedTuple
from snapcache.paths import record_path
from snapcache.process.descriptors import TERMINAL
from snapcache.process.subtasks.start_state import StartState
from snapcache.records.key import ANY_LOGIN, OUTPUT_PARTS, WIDTHS, Key, digests_of
from snapcache.records.task import Task
from snapcache.records.variables import OF_A_LOGIN, name_matcher, sorted_variables

# Those that a shell sets for each program.
_SHELL_VARIABLES = (b"_", b"OLDPWD", b"SHLVL")
_EXTENDING_VARIABLES = (b"LD_PRELOAD", b"LD_AUDIT", b"GCC_EXEC_PREFIX", b"CCC_OVERRIDE_OPTIONS")


class Keys(NamedTuple):
    # The silent key, with ANY_LOGIN in the place of the login's variables if the profile allows.
    portable: Key
    # For a known tool that printed nothing, and so serves a terminal and a CI log alike.
    silent: Key
    usual: Key
    # For a program that asked what its standard input, or another descriptor, is.
    inquisitive: Key


class KeyMaker:
    """For the subtasks of one command. `place` is where that runs."""

    def __init__(self, command: Task, place: str) -> None:
        options = command.options
        self._command = command
        self._common = {
            **host_parts(),
            "where it runs": place,
            **settings_part(options),
        }
        # Most subtasks have the variables of the one before.
        self._environment: Mapping[bytes, bytes] | None = None
        self._inherited = Key((), b"", {})

    def of(self, task: Task, executable: bytes, state: StartState) -> Keys:
        if task.environment != self._environment:
            keyed, volatile = _sorted_variables(task.environment, self._command)
            parts = self._common | variable_parts(without_job_slots(keyed), task.roots)
            self._environment, self._inherited = task.environment, Key((), b"", parts)
            self._inherited.volatile = digests_of(variable_parts(volatile, task.roots))
        return _keys(task, executable, state, self._inherited)


def _keys(task: Task, executable: bytes, state: StartState, common: Key) -> Keys:
    descriptors = state.descriptors
    parts: dict[str, object] = {
        "the umask": state.umask,
        "the program": task.roots.hidden(record_path(executable, task.workspace)),
        "its limits": state.limits,
        # Paths may begin at such a descriptor, unseen.
        "the inherited folders": sorted(
            (number, found.detail)
            for number, found in descriptors.items()
            if found.kind == "folder"
        ),
    }
    if tunes_for_this_processor(task.argv, task.environment):
        parts["the processor"] = _processor()
    own = Key(task.key_argv, task.relative_folder, parts)
    own.volatile = common.volatile
    # Its keys hold its streams. These only tell the capture that its log may reach a terminal.
    terminals = [n in descriptors and descriptors[n].kind == TERMINAL for n in (1, 2)]
    own.streams = dict.fromkeys(WIDTHS, b"") if any(terminals) else {}
    silent = own.with_parts({**common.parts, **own.parts})
    outputs = (_kind(state, 1), _kind(state, 2), descriptors.get(1) == descriptors.get(2))
    usual = silent.with_values(dict(zip(OUTPUT_PARTS, outputs, strict=True)))
    others = [
        (number, _kind(state, number), [n for n in (0, 1, 2) if descriptors.get(n) == found])
        for number, found in sorted(descriptors.items())
        if number not in (1, 2)
    ]
    portable = silent
    if _serves_any_login(task, executable):
        is_named = name_matcher(task.options.env)
        login = {f"${name}" for name in OF_A_LOGIN if not is_named(name.encode())}
        kept = {name: digest for name, digest in silent.parts.items() if name not in login}
        portable = own.with_parts(kept).with_values({ANY_LOGIN: True})
    return Keys(portable, silent, usual, usual.with_values({"its inherited descriptors": others}))


def _serves_any_login(task: Task, executable: bytes) -> bool:
    """As far as its start shows. These variables add code or options to a compiler."""
    is_extended = any(map(task.environment.get, _EXTENDING_VARIABLES))
    if task.options.strict or is_extended:
        return False
    return ignores_login(os.path.realpath(executable), task.argv[1:])


def _sorted_variables(
    environment: Mapping[bytes, bytes], command: Task
) -> tuple[dict[bytes, bytes], dict[bytes, bytes]]:
    """A variable that is no part of the command's key counts all the same if the command set it."""
    options = command.options.copy()
    options.clean_env = False
    keyed, volatile = sorted_variables(environment, options)
    for name in environment.keys() - keyed.keys():
        if environment[name] != command.environment.get(name) and name not in _SHELL_VARIABLES:
            keyed[name] = environment[name]
            volatile.pop(name, None)
    return keyed, volatile


def _kind(state: StartState, number: int) -> object:
    found = state.descriptors.get(number)
    return found and (found.kind, found.detail)


@cache
def _processor() -> list[bytes]:
    with open("/proc/cpuinfo", "rb") as file:
        first = file.read().partition(b"\n\n")[0]
    return re.findall(rb"(?m)^(?:vendor_id|model|flags|cache size|Features|CPU part).*", first)
