"""Turns the words of `snapcache wasm`, or a named wasm task, into a plan."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from snapcache.errors import UsageError
from snapcache.plans.plan import WASM, Plan
from snapcache.plans.planning.common import Flags, new_plan, settings_for, task_arguments
from snapcache.settings.context import Context
from snapcache.settings.quantities import parse_duration, parse_size
from snapcache.settings.schema import Parser, parse_switch, parse_text, parse_texts, suggestion
from snapcache.settings.sources import (
    ENVIRONMENT,
    FLAG,
    PROJECT_FILE,
    USER_FILE,
    NamedTask,
    Settings,
    parse_value,
)
from snapcache.wasm import limits

_MAX_SEED = (1 << 64) - 1
_NO_LIMIT = ("unlimited", "none", "off")
_MODULE_NAME = re.compile(r"/|\.(wasm|wat)$", re.I)
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def parse_fuel(value: object) -> int:
    """0 stands for no limit."""
    text = re.sub(r"[_,\s]", "", str(value).lower()).removesuffix(".0")
    if text in _NO_LIMIT:
        return 0
    if match := re.fullmatch(r"(\d{1,19})(?:e(\d{1,2})|([kmgt]?))", text):
        fuel = int(match[1]) * (10 ** int(match[2]) if match[2] else _MULTIPLES[match[3]])
        if fuel <= limits.MAX_FUEL:
            return int(fuel)
    raise ValueError("a whole number, such as 1000000, 1e9 or 50G, or `unlimited`")


def parse_seed(value: object) -> int:
    if re.fullmatch(r"[0-9]{1,20}", text := str(value).strip()) and int(text) <= _MAX_SEED:
        return int(text)
    raise ValueError("a whole number from 0 to 2^64 - 1")


def _parse_arguments(value: object) -> tuple[str, ...]:
    if isinstance(value, list) and all(type(item) in (str, int, float) for item in value):
        return tuple(map(str, value))
    raise ValueError('a list, such as ["--minify", "src/a.ts"]')


def _parse_variables(value: object) -> tuple[str, ...]:
    if isinstance(value, dict) and all(type(item) in (str, int) for item in value.values()):
        value = [f"{name}={item}" for name, item in value.items()]
    try:
        return parse_texts(value)
    except ValueError:
        raise ValueError('a table, such as {MODE = "fast"}, or a list of "NAME=VALUE"') from None


_TASK_KEYS: dict[str, Parser] = {
    "wasm": parse_text,
    "invoke": parse_text,
    "args": _parse_arguments,
    "in": parse_texts,
    "out": parse_texts,
    "env": _parse_variables,
    "fuel": parse_fuel,
    "timeout": parse_duration,
    "memory": parse_size,
    "max-output": parse_size,
    "max-log": parse_size,
    "seed": parse_seed,
    "allow-log": parse_switch,
    "quiet": parse_switch,
    "no-cache": parse_switch,
}
_SETTINGS = ("timeout", "quiet", "no-cache")
_FLAGS = {*(key.replace("-", "_") for key in _TASK_KEYS), "refresh", "report", "verify_rate"}


def plan_wasm(context: Context, words: Sequence[str], flags: Flags) -> Plan:
    """`words` are a module or a task's name, and the arguments."""
    given = {name: v for name, v in flags.items() if v is not None and v is not False and v != ()}
    if foreign := sorted(given.keys() - _FLAGS):
        raise UsageError(f"--{foreign[0].replace('_', '-')} does not apply to a wasm task")
    settings = settings_for(context, {**given, "env": ()})
    named = settings.tasks.get(words[0])
    table = _read_table(named) if named and named.command is None else {}
    if named and table and _MODULE_NAME.search(words[0]):
        raise UsageError(
            f"{named.where} is named like a module, whose grants it would decide; rename the task"
        )
    values = table | {name.replace("_", "-"): value for name, value in given.items()}
    for name in _SETTINGS:
        if name not in table or settings.sources(name)[0] in (FLAG, ENVIRONMENT):
            values[name] = _timeout_in(settings) if name == "timeout" else settings[name]

    def folders(key: str) -> list[tuple[bytes, bytes]]:
        listed = [_grant(text, context.workspace) for text in table.get(key, ())]
        listed += [_grant(text, context.folder) for text in given.get(key, ())]
        return list(dict.fromkeys(listed))

    if "invoke" in values and (values.keys() & {"in", "out", "env"}):
        raise UsageError("--invoke grants no WASI, so it takes no --in, --out or --env")
    arguments = (*table.get("args", ()), *task_arguments(words)) if table else words[1:]
    module = os.path.join(
        context.workspace if table else context.folder, os.fsencode(table.get("wasm", words[0]))
    )
    fences = limits.Limits(
        fuel=values.get("fuel", limits.DEFAULT_FUEL) or None,
        timeout=values["timeout"] or None,
        memory=values.get("memory", limits.DEFAULT_MEMORY),
        output=values.get("max-output", limits.DEFAULT_OUTPUT),
        log=values.get("max-log", limits.DEFAULT_LOG),
    )
    plan = new_plan(WASM, settings, flags)
    plan.argv, plan.quiet = tuple(map(os.fsencode, arguments)), values["quiet"]
    plan.options = {
        "refresh": "refresh" in values,
        "no_cache": values["no-cache"],
        "allow_secrets": settings["allow-secrets"],
    }
    plan.wasm = {
        "module": module,
        "largest_module": limits.MAX_MODULE_SIZE,
        "invoke": values.get("invoke"),
        "inputs": folders("in"),
        "outputs": folders("out"),
        "variables": [*table.get("env", ()), *_places_in(context.words, given.get("env", ()))],
        "limits": vars(fences),
        "seed": values.get("seed", 0),
        "allow_log": values.get("allow-log", False),
    }
    return plan


def _timeout_in(settings: Settings) -> float:
    """0 is never. The project's file may come with the module, so it can only shorten the time."""
    if settings.sources("timeout")[0] in (FLAG, ENVIRONMENT):
        return float(settings["timeout"])
    users = settings.layers[USER_FILE].get("timeout", limits.DEFAULT_TIMEOUT)
    projects = settings.layers[PROJECT_FILE].get("timeout")
    return float(min(filter(None, (users, projects)), default=0))


def _read_table(named: NamedTask) -> dict[str, Any]:
    values = {}
    for key, value in named.table.items():
        if (name := key.replace("_", "-")) not in _TASK_KEYS:
            hint = suggestion(name[:80], list(_TASK_KEYS))
            raise UsageError(f"{named.where}: a wasm task has no key `{key[:80]}`; {hint}")
        values[name] = parse_value(_TASK_KEYS[name], value, f"{named.where}: `{key}`")
    return values


def _grant(text: str, base: bytes) -> tuple[bytes, bytes]:
    """DIR, DIR:GUEST, or DIR::GUEST. A guest starts in `/`, so DIR finds it too."""
    folder, colon, guest = text.rpartition(":")
    folder = folder.removesuffix(":") if colon else guest
    names = [name for name in os.path.normpath(guest).split("/") if name not in ("", ".")]
    if not folder or not guest:
        raise UsageError(f"`{text}` names no folder; write DIR or DIR:GUEST, as in src:/src")
    if ".." in names:
        raise UsageError(f"a guest has nothing above `/`; name a place for it, as in {folder}:/lib")
    return os.path.join(base, os.fsencode(folder)), os.fsencode("/" + "/".join(names))


def _places_in(words: Sequence[str], variables: Iterable[str]) -> list[str | tuple[int, int]]:
    """A plan is stored and a value may be secret, so it holds where each NAME=VALUE was typed."""

    def place(text: str) -> tuple[int, int]:
        index = next(index for index, word in enumerate(words) if word.endswith(text))
        return index, len(words[index]) - len(text)

    return [place(text) if "=" in text else text for text in variables]
