"""Looks for the values of secret-looking variables in what is about to be uploaded."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote_to_bytes

from snapcache.engine.key_parts import variable_parts
from snapcache.records.key import digests_of
from snapcache.records.log import read_log
from snapcache.records.record import WRITES, Record
from snapcache.records.terms import roots_in, terms_of
from snapcache.team.errors import WithheldError
from snapcache_store.blobs import Blobs
from snapcache_store.digest import Digest
from snapcache_store.trees import FILE, walk_tree

_PLAINLY_SECRET = re.compile(rb"TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|PRIVATE_?KEY", re.I)
_OFTEN_SECRET = re.compile(
    rb"(^|_)((API)?KEY|PASS|AUTH|PAT|JWT|DSN|COOKIE|WEBHOOK)(_|$)|_PWD$", re.I
)
# Bundlers put NEXT_PUBLIC_API_KEY into the output on purpose. Git's names a setting.
_NOT_SECRET = re.compile(rb"(^|_)PUBLI(C|SHABLE)(_|$)|^GIT_CONFIG_KEY_", re.I)
_URL_PASSWORD = re.compile(rb"://[^/\s:@]*:([^/\s@]+)@")
# Anything shorter turns up in any large output by chance.
_SHORTEST = 8
_SHORTEST_LINE = 24


def is_secret_name(name: bytes) -> bool:
    return bool(
        _PLAINLY_SECRET.search(name)
        or (_OFTEN_SECRET.search(name) and not _NOT_SECRET.search(name))
    )


def secret_values(environment: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """Each text to look for, with its variable's name."""
    found = {}
    for name, value in environment.items():
        texts = _URL_PASSWORD.findall(value)
        texts += map(unquote_to_bytes, list(texts))
        if is_secret_name(name) and not (value.startswith(b"/") and os.path.exists(value)):
            # A key of many lines may have been written out with other line ends.
            lines = (line.strip() for line in value.splitlines() if not line.startswith(b"-----"))
            texts += [value.strip(), *(line for line in lines if len(line) >= _SHORTEST_LINE)]
        found.update({text: name for text in texts if len(text) >= _SHORTEST})
    return found


def check_was_run_with(record: Record, environment: Mapping[bytes, bytes]) -> None:
    """Values are stored only as digests, so a secret that is not set now can't be looked for."""
    present = digests_of(variable_parts(environment, roots_in(record)))
    for part, digest in (*record.parts.items(), *terms_of(record).volatile.items()):
        if (
            part[:1] == "$"
            and is_secret_name(os.fsencode(part[1:]))
            and present.get(part) != digest
        ):
            raise WithheldError(
                f"it ran with {part}, which has another value here, so it can't be searched for it"
            )


class SecretSearch:
    """Each method raises WithheldError at the first find."""

    def __init__(self, blobs: Blobs, *environments: Mapping[bytes, bytes]) -> None:
        self._secrets = dict(pair for each in environments for pair in secret_values(each).items())
        self._overlap = max(map(len, self._secrets), default=0)
        self._blobs = blobs
        self._searched: set[bytes] = set()

    def in_record(self, record: Record) -> None:
        if not self._secrets:
            return
        self._search(b"its command line", [b" ".join(record.argv)])
        for stream in (1, 2):
            frames = read_log(self._blobs, record)
            self._search(b"its log", (data for number, data in frames if number == stream))
        for path, action, _, content, _ in record.changes:
            if action in WRITES:
                self._in_file(path, Digest(content))
        self._search(b"its record", [record.encode()])
        if record.snapshot:
            self.in_tree(record.snapshot)

    def in_tree(self, tree: Digest) -> None:
        if not self._secrets:
            return
        for path, entry in walk_tree(self._blobs, tree):
            self._search(b"a file's name or a link's text", [entry.name + b"\0" + entry.content])
            if entry.kind == FILE:
                self._in_file(path, entry.digest)

    def _in_file(self, path: bytes, digest: Digest) -> None:
        if digest not in self._searched:
            self._search(b"a file's name", [path])
            self._search(path, self._blobs.stream(digest))
            self._searched.add(digest)

    def _search(self, where: bytes, pieces: Iterable[bytes]) -> None:
        for window in _overlapping(pieces, self._overlap):
            for text, name in self._secrets.items():
                if text in window:
                    raise WithheldError(os.fsdecode(b"%s holds the value of $%s" % (where, name)))


def _overlapping(pieces: Iterable[bytes], overlap: int) -> Iterator[bytes]:
    window = b""
    for piece in pieces:
        yield (window := window[-overlap:] + piece)
