"""`snapcache config`."""

from __future__ import annotations

import json
import os
import re
from typing import Any

import click

from snapcache.capture.tools import lists
from snapcache.cli import options
from snapcache.cli.display import print_json, print_line, print_table
from snapcache.errors import UsageError
from snapcache.settings.context import Context
from snapcache.settings.schema import SETTINGS
from snapcache.settings.sources import Settings


@click.command("config")
@click.argument("task", required=False)
@options.json_option
@click.pass_obj
def command(context: Context, /, task: str | None, as_json: bool) -> None:
    """Show each setting and where it came from, the named tasks, and the built-in lists.

    \b
    Examples:
      snapcache config
      snapcache config build     the settings as the task `build` has them
    """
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
    if as_json:
        print_json({**places, "settings": values, "tasks": tasks, "built_in": built_in})
        return
    for label, path in places.items():
        print_line(f"{label.replace('_', ' ')}: {os.fsdecode(path)}")
    print_line()
    rows = [
        (name, _as_text(item["value"]), ", ".join(item["sources"])) for name, item in values.items()
    ]
    print_table(("setting", "value", "from"), rows)
    if tasks:
        print_line()
        print_table(("task", "command"), ((name, _as_text(line)) for name, line in tasks.items()))
    for name, entries in built_in.items():
        print_line()
        print_line(f"built in, {name.replace('_', ' ')}:")
        for entry in [" ".join(entries)] if isinstance(entries[0], str) else entries:
            words = [entry] if isinstance(entry, str) else entry
            print_line("  " + "  ".join(w if isinstance(w, str) else " | ".join(w) for w in words))


def _as_text(value: object) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)


def _without_password(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_without_password, value))
    return re.sub(r"//[^/@]*@", "//***@", value) if isinstance(value, str) else value
