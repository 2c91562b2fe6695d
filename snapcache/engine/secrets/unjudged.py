"""What can still be learnt of a record that an earlier release stored, without a verdict."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from snapcache.engine.journal import recent_runs
from snapcache.engine.key_parts import variable_parts
from snapcache.engine.secrets.values import is_secret_name
from snapcache.engine.secrets.verdict import Finding
from snapcache.places import Places
from snapcache.records.key import digests_of
from snapcache.records.record import Record
from snapcache.records.task import Options
from snapcache.records.terms import roots_in, terms_of
from snapcache_store.store import Store

_WITHHELD = b"team/withheld/"


def remembered_findings(store: Store, name: bytes) -> list[Finding]:
    """That release kept a sentence for each record that it refused to upload."""
    memo = store.refs.get(_WITHHELD + name.rpartition(b"/")[2])
    if memo is None:
        return []
    place, _, variable = memo.note.rpartition(b" holds the value of $")
    return [Finding(place, variable)]


def passed_variables(places: Places) -> dict[bytes, Sequence[str]]:
    """By a record's name, the --pass-env of the first run of it that the journal has."""
    return {
        run["record"]: Options.from_stored(run["options"]).pass_env for run in recent_runs(places)
    }


def unknown_secrets(
    record: Record, passed: Sequence[str], environment: Mapping[bytes, bytes]
) -> list[bytes]:
    """The secret-looking variables that it ran with, and whose values are not at hand."""
    present = digests_of(variable_parts(environment, roots_in(record)))
    digests = {**record.parts, **terms_of(record).volatile}
    names = [part[1:] for part in digests if part[:1] == "$" and present.get(part) != digests[part]]
    names += [name for name in passed if "*" not in name and "$" + name not in present]
    return [name for name in map(os.fsencode, names) if is_secret_name(name)]
