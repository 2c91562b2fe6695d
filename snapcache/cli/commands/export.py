"""`snapcache export`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

import click

from snapcache.cli import options
from snapcache.cli.display import print_json, progress
from snapcache.cli.messages import say
from snapcache.engine.history import record_named
from snapcache.errors import SnapcacheError, UsageError
from snapcache.records.key import RECORDS
from snapcache.settings.context import Context
from snapcache.wording import counted
from snapcache_store.errors import DamagedError
from snapcache_store.files import partial_name, remove_tree
from snapcache_store.store import Store


@click.command("export")
@click.argument("snapshots", nargs=-1, metavar="[SNAPSHOT]...")
@click.option("-o", "--output", required=True, metavar="FILE", help="Where to write; - is stdout.")
@click.option("--record", "ids", multiple=True, metavar="ID", help="Add a record. Repeatable.")
@click.option("--all-records", is_flag=True, help="Add every record in the cache.")
@click.option("--tar", "as_tar", is_flag=True, help="Write one snapshot as a plain tar.")
@options.json_option
@click.pass_obj
def command(
    context: Context,
    /,
    snapshots: tuple[str, ...],
    output: str,
    ids: tuple[str, ...],
    all_records: bool,
    as_tar: bool,
    as_json: bool,
) -> int:
    """Write snapshots and records to one file, for `snapcache import`.

    \b
    Examples:
      snapcache export base -o base.snapcache
      snapcache export --all-records -o cache.snapcache    a CI artifact
      snapcache export base --tar -o - | tar -x -C /srv
    """
    from snapcache.upkeep.exporting import Exported, export_archive, export_tar

    if not (snapshots or ids or all_records):
        raise click.UsageError("Name a snapshot, or pass --record or --all-records.")
    if as_tar and (len(snapshots) != 1 or ids or all_records):
        raise click.UsageError("--tar takes one snapshot, and no records.")
    if output == "-" and (as_json or os.isatty(1)):
        raise click.UsageError("`-o -` needs stdout redirected, and for itself: no --json.")
    choose = partial(_record_names, ids, all_records) if ids or all_records else None
    try:
        with _created(output) as file, progress("exporting") as advance:
            if as_tar:
                export_tar(context.places, file, snapshots[0], advance)
                done = Exported(snapshots=1, records=0)
            else:
                done = export_archive(context.places, file, snapshots, choose, advance)
    except DamagedError as error:
        raise SnapcacheError(f"the export failed: {error}; run `snapcache fsck --repair`") from None
    if lost := done.damaged_records:
        say(f"warning: left out {counted(lost, 'damaged record')}; run `snapcache fsck --repair`")
    if as_json:
        print_json({"snapshots": done.snapshots, "records": done.records})
    else:
        say(f"exported {counted(done.snapshots, 'snapshot')} and {counted(done.records, 'record')}")
    return 0


def _record_names(ids: tuple[str, ...], all_records: bool, store: Store) -> list[bytes]:
    names = {record_named(store, typed) for typed in ids}
    names.update(name for name, _ in (store.refs.last_uses(RECORDS) if all_records else ()))
    return sorted(names)


@contextmanager
def _created(output: str) -> Iterator[BinaryIO]:
    """A file appears whole, or stays as it was."""
    if not output or os.path.isdir(output) or output.endswith("/"):
        raise UsageError(f"-o {output} is no file; name the file to write")
    if output == "-" or (os.path.exists(output) and not os.path.isfile(output)):
        with open(os.dup(1) if output == "-" else output, "wb") as stream:
            yield stream
        return
    path = os.fsencode(os.path.realpath(output))
    if not os.access(os.path.dirname(path), os.W_OK):
        raise UsageError(f"-o {output} can't be written; name a file in a writable folder")
    unfinished = partial_name(os.path.dirname(path) + b"/.snapcache")
    try:
        with open(unfinished, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.rename(unfinished, path)
    finally:
        remove_tree(unfinished)
