"""Decides a record's verdict as it is stored, while the values that its run knew are at hand."""

from __future__ import annotations

import os

from snapcache.engine.secrets.credential_files import LARGEST, credentials_in, is_credential_file
from snapcache.engine.secrets.search import Search, first_places, secrets_in
from snapcache.engine.secrets.verdict import LOG, Source, allowance, findings_in, note_for
from snapcache.records.record import FILE
from snapcache_store.digest import READ_FLAGS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from snapcache.engine.secrets.verdict import Finding
    from snapcache.records.record import Record
    from snapcache.records.task import Task
    from snapcache_store.store import Store

# A worker judges hundreds of subtasks, and most have the variables of the one before.
_last: tuple[object, list[tuple[bytes, Source]]] = (None, [])


def verdict_on(store: Store, task: Task, record: Record, subtasks: Iterable[bytes]) -> bytes:
    """The note for its ref. `subtasks` are the names of their records."""
    is_allowed = allowance(task.options.allow_secrets)
    sought = [*_of_variables(task), *_of_inputs(task, record)]
    found = Search(store.blobs, sought).in_record(record)
    found = first_places([*found, *_of_subtasks(store, record, subtasks)])
    return note_for(finding for finding in found if not is_allowed(finding.source))


def _of_variables(task: Task) -> list[tuple[bytes, Source]]:
    """Our own count too: a setup, a subtask or a guest is given fewer, and may find them anyway."""
    global _last
    if _last[0] != task.environment:
        _last = dict(task.environment), secrets_in(task.environment, os.environb)
    return _last[1]


def _of_inputs(task: Task, record: Record) -> Iterator[tuple[bytes, Source]]:
    """A build that reads `.env` has its values without any variable."""
    for row in record.observations:
        if row.kind == FILE and is_credential_file(row.path):
            try:
                descriptor = os.open(os.path.join(task.workspace, row.path), READ_FLAGS)
                with open(descriptor, "rb") as file:
                    data = file.read(LARGEST + 1) or b""
            except OSError:
                continue
            for name, text in credentials_in(row.path, data) if len(data) <= LARGEST else ():
                yield text, Source(name, row.path)


def _of_subtasks(store: Store, record: Record, names: Iterable[bytes]) -> Iterator[Finding]:
    """A command may give one of its programs a variable that we were never given."""
    refs = filter(None, map(store.refs.get, filter(None, names)))
    if found := [finding for ref in refs for finding in findings_in(ref.note) or ()]:
        places = {LOG, *(change.path for change in record.changes)}
        yield from (each for each in found if each.place in places or record.snapshot)
