"""Gathers the settings that hold here, with their sources."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from snapcache.capture.tools import lists
from snapcache.errors import UsageError
from snapcache.settings.context import Context
from snapcache.settings.schema import SETTINGS
from snapcache.settings.sources import Settings


class Configuration(NamedTuple):
    places: dict[str, bytes]
    # Each with its `value` and its `sources`.
    settings: dict[str, dict[str, Any]]
    tasks: dict[str, str | tuple[str, ...]]
    built_in: dict[str, Any]


def configuration(context: Context, task: str | None) -> Configuration:
    """As the named task has it, if one is given. It holds no password."""
    settings = Settings(context, task=task)
    if task is not None and task not in settings.tasks:
        raise UsageError(f"there is no task {task}; `snapcache config` lists them")
    places = {
        "workspace": context.workspace,
        "project_file": context.project_file,
        "user_file": context.user_file,
        "cache": context.places.cache,
        "data": context.places.data,
    }
    values = {
        name: {"value": _without_password(settings[name]), "sources": settings.sources(name)}
        for name in SETTINGS
    }
    tasks = {
        name: named.command or str(named.table["wasm"]) for name, named in settings.tasks.items()
    }
    built_in = {name.lower(): value for name, value in vars(lists).items() if name[0].isupper()}
    return Configuration(places, values, tasks, built_in)


def _without_password(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_without_password, value))
    return re.sub(r"//[^/@]*@", "//***@", value) if isinstance(value, str) else value
