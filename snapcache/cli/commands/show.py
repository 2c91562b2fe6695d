"""`snapcache show`."""

from __future__ import annotations

import os
from typing import Any

import click

from snapcache.cli import options
from snapcache.cli.display import command_line, local_time, print_json, print_line
from snapcache.engine.history import record_named, runs_in
from snapcache.errors import UsageError
from snapcache.records import record as kinds
from snapcache.records.record import Record
from snapcache.records.storage import load_record, record_id
from snapcache.settings.context import Context
from snapcache.wording import counted, duration
from snapcache_store.store import Store

_OBSERVED = {
    kinds.ABSENT: "absent",
    kinds.FILE: "file",
    kinds.FOLDER: "folder",
    kinds.LINK: "link",
    kinds.KIND: "exists",
    kinds.LISTING: "listing",
    kinds.TRUNCATABLE: "writable",
    kinds.REPLACEABLE: "replaceable",
    kinds.SOLE: "unlinked",
}
_DONE = {
    kinds.DELETE: "delete",
    kinds.MAKE_FOLDER: "folder",
    **dict.fromkeys(kinds.WRITES, "write"),
    kinds.SET_MODE: "mode",
    kinds.MAKE_LINK: "link",
    kinds.HARD_LINK: "hard-link",
}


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
    with context.places.open_cache() as store:
        name = record_named(store, record_name) if record_name else _latest(context, store)
        shown = _describe(name, load_record(store, name))
    if as_json:
        print_json(shown)
    else:
        _print(shown, with_outside)


def _latest(context: Context, store: Store) -> bytes:
    for run in runs_in(context.places, context.workspace):
        name: bytes = run["record"]
        if name and store.refs.get(name):
            return name
    raise UsageError("this workspace has no record yet; make one with `snapcache run -- CMD`")


def _describe(name: bytes, record: Record) -> dict[str, Any]:
    return {
        "record": record_id(name),
        "command": record.argv,
        "workspace": record.workspace or None,
        "folder": record.folder,
        "created": record.created,
        "seconds": record.seconds,
        "variables": sorted(part[1:] for part in record.parts if part.startswith("$")),
        "observations": [
            {
                "path": seen.path,
                "kind": _OBSERVED[seen.kind],
                "digest": seen.value.hex() if seen.kind == kinds.FILE else None,
            }
            for seen in record.observations
        ],
        "changes": [
            {"path": path, "action": _DONE[action], "size": size}
            for path, action, _, _, size in record.changes
        ],
    }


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
