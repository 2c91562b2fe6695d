"""`snapcache snapshot`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import click

from snapcache.cli.display import local_time, print_json, print_line, print_table, progress
from snapcache.cli.messages import say, warn
from snapcache.flags import options
from snapcache.forks.edits import Edit
from snapcache.forks.snapshots import catalog, restoring
from snapcache.settings.context import Context
from snapcache.settings.quantities import format_size
from snapcache.settings.sources import Settings
from snapcache.wording import counted


@click.group("snapshot")
def command() -> None:
    """Save any folder under a name, and get it back. Snapshots are never evicted.

    \b
    Examples:
      snapcache snapshot save base
      snapcache snapshot diff base              what has changed since
      snapcache snapshot restore base ../copy
      snapcache fork --from base -- make check
    """


@command.command("save")
@click.argument("name")
@click.argument("folder", metavar="[DIR]", required=False)
@options.quiet_option
@options.json_option
@click.pass_obj
def save(context: Context, /, name: str, folder: str | None, as_json: bool, **flags: Any) -> None:
    """Save a folder. By default it is the workspace. A snapshot of that name is replaced."""
    quiet = Settings(context, flags)["quiet"]
    path = context.workspace if folder is None else _path(folder)
    with progress(f"saving {name}", quiet=quiet) as advance:
        saved = catalog.save(context.places, name, path, advance, warn=warn)
    show_saved(saved, as_json=as_json, quiet=quiet)


@command.command("list")
@options.json_option
@click.pass_obj
def list_(context: Context, /, as_json: bool) -> None:
    """List the snapshots."""
    found = catalog.list_snapshots(context.places)
    if as_json:
        print_json(found)
        return
    rows = (
        (
            one["name"],
            local_time(one["created"]) if one["created"] else "",
            "" if one["files"] is None else f"{one['files']:,}",
            "" if one["size"] is None else format_size(one["size"]),
            (one["source"] or "") if one["tree"] else "damaged",
        )
        for one in found
    )
    print_table(("name", "saved", "files", "size", "from"), rows)


@command.command("diff")
@click.argument("name")
@click.argument("other", required=False)
@options.json_option
@click.pass_obj
def diff(context: Context, /, name: str, other: str | None, as_json: bool) -> None:
    """List what OTHER has changed. It is a snapshot or a folder, by default the one saved."""
    places = context.places
    is_snapshot = any(one["name"] == other for one in catalog.list_snapshots(places))
    if other is None:
        edits = catalog.diff_folder(places, name)
    elif is_snapshot or not (os.path.isdir(other) or "/" in other):
        edits = catalog.diff_snapshots(places, name, other)
    else:
        edits = catalog.diff_folder(places, name, _path(other))
    show_edits(edits, as_json=as_json)


@command.command("restore")
@click.argument("name")
@click.argument("folder", metavar="DIR")
@click.option("--force", is_flag=True, help="Overwrite and delete whatever differs.")
@options.quiet_option
@options.json_option
@click.pass_obj
def restore(
    context: Context, /, name: str, folder: str, force: bool, as_json: bool, **flags: Any
) -> None:
    """Make a folder equal to a snapshot. It refuses one that holds other content."""
    quiet = Settings(context, flags)["quiet"]
    with progress(f"restoring {name}", quiet=quiet) as advance:
        edits = restoring.restore(
            context.places,
            name,
            _path(folder),
            warn,
            force=force,
            progress=advance,
        )
    if as_json:
        show_edits(edits, as_json=True)
    elif not quiet:
        say(f"restored {name}, {counted(len(edits), 'path')} changed")


@command.command("rm")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@options.json_option
@click.pass_obj
def remove(context: Context, /, names: tuple[str, ...], as_json: bool) -> None:
    """Remove snapshots. `snapcache gc` then frees their space."""
    for name in dict.fromkeys(names):
        catalog.remove(context.places, name)
    if as_json:
        print_json({"removed": names})


def show_saved(saved: Mapping[str, Any], *, as_json: bool, quiet: bool) -> None:
    if as_json:
        print_json(saved)
    elif not quiet:
        files, size = counted(saved["files"], "file"), format_size(saved["size"])
        say(f"saved {saved['name']}, {files}, {size}")


def show_edits(edits: Sequence[Edit], *, as_json: bool) -> None:
    if as_json:
        print_json([{"change": how, "path": path} for how, path in edits])
        return
    for how, path in edits:
        print_line(f"{how[0].upper()} {os.fsdecode(path)}")


def _path(word: str) -> bytes:
    if not word:
        raise click.UsageError("The folder's name is empty; write . for this one.")
    return os.fsencode(word)
