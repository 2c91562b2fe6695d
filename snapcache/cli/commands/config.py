"""`snapcache config`."""

from __future__ import annotations

import json
import os

import click

from snapcache.cli.display import print_json, print_line, print_table
from snapcache.flags import options
from snapcache.operations.config import configuration
from snapcache.settings.context import Context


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
    places, values, tasks, built_in = configuration(context, task)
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
