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
    """Show each setting and where it came from, the named tasks, and the tools' profiles.

    \b
    Examples:
      snapcache config
      snapcache config build     the settings as the task `build` has them
    """
    places, values, tasks, built_in, profiles = configuration(context, task)
    if as_json:
        known = {"built_in": built_in, "profiles": profiles}
        print_json({**places, "settings": values, "tasks": tasks, **known})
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
    for kind in ("noise", "baseline", "volatile"):
        print_line()
        print_line(f"built in, environment {kind}:")
        print_line("  " + " ".join(built_in[f"environment_{kind}"]))
    for name, fields in profiles.items():
        print_line()
        print_line(f"profile {name}:")
        for field, value in fields.items():
            print_line(f"  {field.replace('_', ' ')}: {_as_text(value)}")


def _as_text(value: object) -> str:
    return (
        "not set" if value is None else json.dumps(value, ensure_ascii=False, default=os.fsdecode)
    )
