"""`snapcache show`."""

from __future__ import annotations

import os
from typing import Any

import click

from snapcache.cli.display import local_time, print_json, print_line
from snapcache.cli.subtask_list import print_subtasks
from snapcache.flags import options
from snapcache.operations.show import record_fields
from snapcache.settings.context import Context
from snapcache.wording import command_line, counted, duration


@click.command("show")
@click.argument("record_name", metavar="[RECORD]", required=False)
@click.option("--all", "with_outside", is_flag=True, help="List inputs outside the workspace too.")
@options.json_option
@click.pass_obj
def command(
    context: Context, /, record_name: str | None, with_outside: bool, as_json: bool
) -> None:
    """Show a record's inputs and changes.

    By default it is the record last used in this workspace.

    \b
    Examples:
      snapcache show
      snapcache show 3fa9c2 --json
    """
    shown = record_fields(context, record_name)
    if as_json:
        print_json(shown)
    else:
        _print(shown, with_outside)


def _print(shown: dict[str, Any], with_outside: bool) -> None:
    print_line(f"record {shown['record']}: {command_line(shown['command'])}")
    print_line(f"made {local_time(shown['created'])}, in {duration(shown['seconds'])}")
    print_line(f"variables: {' '.join(shown['variables']) or 'none'}")
    observations = shown["observations"]
    listed = [item for item in observations if with_outside or item["path"][:1] != b"/"]
    print_line(f"{counted(len(observations), 'observation')}:")
    for item in listed:
        print_line(f"  {item['kind']:<11} {os.fsdecode(item['path'])}")
    if len(listed) < len(observations):
        print_line(
            f"  and {len(observations) - len(listed):,} outside the workspace; --all lists them"
        )
    print_line(f"{counted(len(shown['changes']), 'change')}:")
    for item in shown["changes"]:
        print_line(f"  {item['action']:<11} {os.fsdecode(item['path'])}")
    print_subtasks(shown["subtasks"])
