"""Writes the snapshots and records that a user names to a file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

from snapcache.engine.events import Events
from snapcache.engine.history import record_named
from snapcache.engine.secrets.gate import Gate
from snapcache.errors import SnapcacheError, UsageError
from snapcache.records.key import RECORDS
from snapcache.settings.context import Context
from snapcache.upkeep.exporting import Exported, export_archive, export_tar
from snapcache_store.errors import DamagedError
from snapcache_store.files import partial_name, remove_tree
from snapcache_store.store import Store


def export(
    context: Context,
    output: str,
    snapshots: Sequence[str],
    ids: Sequence[str],
    events: Events,
    *,
    all_records: bool,
    as_tar: bool,
    allowed: Sequence[str],
) -> Exported:
    """`output` is a path, or - for stdout."""
    choose = partial(_record_names, ids, all_records) if ids or all_records else None
    gate = Gate(context.places, context.environment, allowed)
    try:
        with _created(output) as file, events.progress("exporting") as advance:
            if as_tar:
                export_tar(context.places, file, snapshots[0], advance, gate)
                done = Exported(snapshots=1, records=0)
            else:
                done = export_archive(
                    context.places,
                    file,
                    snapshots,
                    choose,
                    advance,
                    gate,
                    may_leave_out=all_records,
                )
    except DamagedError as error:
        raise SnapcacheError(f"the export failed: {error}; run `snapcache fsck --repair`") from None
    return done


def _record_names(ids: Sequence[str], all_records: bool, store: Store) -> list[bytes]:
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
