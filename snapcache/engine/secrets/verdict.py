"""A verdict: the secrets that were found in a stored thing. It names them, and holds no value."""

from __future__ import annotations

import os

from snapcache.named_tuple import NamedTuple
from snapcache.records.variables import name_matcher
from snapcache_store.errors import DamagedError
from snapcache_store.packing import pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

# In the note of a record's or a snapshot's ref.
FINDINGS = "secrets"
COMMAND_LINE, LOG, RECORD, NAME = (
    b"its command line",
    b"its log",
    b"its record",
    b"a file's name or a link's text",
)
# In place of a variable, for a credential that was typed into the command itself.
TYPED = b"command-line"


class Source(NamedTuple):
    """Where a secret is from: a variable, or a file that may give it a name."""

    name: bytes
    file: bytes = b""


class Finding(NamedTuple):
    """`place` is the first path that holds the secret, or one of the phrases above."""

    place: bytes
    name: bytes
    file: bytes = b""

    @property
    def source(self) -> Source:
        return Source(self.name, self.file)

    @property
    def sentence(self) -> str:
        place, name, file = map(os.fsdecode, self)
        if self.name == TYPED or place == file:
            return f"{place} holds a credential" + (f" ({name})" if name and file else "")
        if file:
            return f"{place} holds {f'the {name}' if name else 'a credential'} of {file}"
        return f"{place} holds the value of ${name}"


def allowance(patterns: Sequence[str]) -> Callable[[Source], bool]:
    """Whether `allow-secrets` names a source's variable, its file, or a folder above that."""
    if not patterns:
        return lambda source: False
    matches = name_matcher([*patterns, *(pattern + "/*" for pattern in patterns)])
    return lambda source: any(map(matches, filter(None, source)))


def note_for(findings: Iterable[Finding]) -> bytes:
    return pack({FINDINGS: list(map(tuple, findings))})


def findings_in(note: bytes) -> list[Finding] | None:
    """None if it has no verdict. A note may have come with an import."""
    rows = fields_of(note).get(FINDINGS)
    if not isinstance(rows, tuple):
        return None
    if not all(isinstance(row, tuple) and list(map(type, row)) == [bytes] * 3 for row in rows):
        return None
    return list(map(Finding._make, rows))


def fields_of(note: bytes) -> dict[str, object]:
    try:
        fields = unpack(note) if note else None
    except DamagedError:
        return {}
    return fields if isinstance(fields, dict) else {}
