"""Decides a record's verdict as it is stored, while the values that its run knew are at hand."""

from __future__ import annotations

import os

from snapcache.engine.secrets.credential_files import is_credential_file
from snapcache.engine.secrets.file_values import files_around, values_in
from snapcache.engine.secrets.search import Search, first_places, secrets_in
from snapcache.engine.secrets.verdict import LOG, Source, allowance, findings_in, note_for
from snapcache.records.record import FILE, LINK
from snapcache.records.storage import load_record
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from snapcache.engine.secrets.search import Sought
    from snapcache.engine.secrets.verdict import Finding
    from snapcache.records.record import Record
    from snapcache.records.task import Task
    from snapcache_store.store import Store

# A worker judges hundreds of subtasks, and most have the variables of the one before.
_last: tuple[object, list[tuple[bytes, Source]]] = (None, [])


def verdict_on(store: Store, task: Task, record: Record, subtasks: Iterable[bytes]) -> bytes:
    """The note for its ref. `subtasks` are the names of their records."""
    is_allowed = allowance(task.options.allow_secrets)
    # An earlier command may have put a value of `.env` into this one's inputs. A setup comes before
    # those, and among the packages that it installs a weak password turns up by chance.
    around = [] if record.snapshot else files_around(task.folder, task.workspace)
    paths = (row.path for row in record.observations if row.kind in (FILE, LINK))
    read = [path for path in paths if is_credential_file(path) and path not in around]
    of_read = list(values_in(read, task.workspace))
    subtasks = list(filter(None, subtasks))
    if unknown := [(text, source) for text, source in of_read if not is_allowed(source)]:
        _judge_again(store, dict.fromkeys(subtasks), unknown)
    sought = [*_of_variables(task), *values_in(around, task.workspace), *of_read]
    found = Search(store.blobs, sought).in_record(record)
    found = first_places([*found, *_of_subtasks(store, record, subtasks)])
    return note_for(finding for finding in found if not is_allowed(finding.source))


def _of_variables(task: Task) -> list[tuple[bytes, Source]]:
    """Our own count too: a setup, a subtask or a guest is given fewer, and may find them anyway."""
    global _last
    if _last[0] != task.environment:
        _last = dict(task.environment), secrets_in(task.environment, os.environb)
    return _last[1]


def _judge_again(store: Store, names: Iterable[bytes], sought: Sought) -> None:
    """A subtask may hold what its command took from a file that it never read itself."""
    search, sources = Search(store.blobs, sought), {source for _, source in sought}
    for name in names:
        if (ref := store.refs.get(name)) and (known := findings_in(ref.note)) is not None:
            found = search.in_record(load_record(store, name))
            if new := [each for each in found if each.source in sources]:
                note = note_for(first_places([*known, *new]))
                store.refs.set(name, Ref(ref.blobs, ref.trees, note))


def _of_subtasks(store: Store, record: Record, names: Iterable[bytes]) -> Iterator[Finding]:
    """A command may give one of its programs a variable that we were never given."""
    refs = filter(None, map(store.refs.get, names))
    if found := [finding for ref in refs for finding in findings_in(ref.note) or ()]:
        places = {LOG, *(change.path for change in record.changes)}
        yield from (each for each in found if each.place in places or record.snapshot)
