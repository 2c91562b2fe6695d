"""Searches records and trees for secrets. With no value to seek, it reads only credential files."""

from __future__ import annotations

from snapcache.engine.secrets.credential_files import LARGEST, credentials_in, is_credential_file
from snapcache.engine.secrets.values import secrets_of, secrets_within
from snapcache.engine.secrets.verdict import COMMAND_LINE, LOG, NAME, RECORD, TYPED, Finding, Source
from snapcache.records.log import read_log
from snapcache.records.record import WRITES
from snapcache_store.digest import Digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence

    from snapcache.engine.secrets.marks import Mark
    from snapcache.records.record import Record
    from snapcache_store.blobs import Blobs

    # Each text to seek, with where it is from.
    Sought = Sequence[tuple[bytes, Source]]

_BATCH_SIZE = 128
# Files up to this size are read many at a time.
_SMALL = 64 << 10


def secrets_in(*environments: Mapping[bytes, bytes]) -> list[tuple[bytes, Source]]:
    variables = dict.fromkeys(pair for each in environments for pair in each.items())
    return [(text, Source(name)) for name, value in variables for text in secrets_of(name, value)]


class Search:
    """It gives the first place of each secret, and reads a file that many things hold only once."""

    def __init__(self, blobs: Blobs, sought: Sought, marks: Sequence[Mark] = ()) -> None:
        self._blobs = blobs
        self._sought = sought
        self._marks = marks
        sizes = [*(len(text) for text, _ in sought), *(mark.size for mark in marks)]
        self._overlap = max(sizes, default=0)
        self._held: dict[bytes, Sequence[Source]] = {}

    def in_record(self, record: Record) -> list[Finding]:
        line = b" ".join(record.argv)
        found = self._findings(COMMAND_LINE, [line])
        if any(not self._sources_in([text]) for text in secrets_within(line)):
            found.append(Finding(COMMAND_LINE, TYPED))
        for stream in (1, 2) if self._overlap else ():
            frames = read_log(self._blobs, record)
            found += self._findings(LOG, (data for number, data in frames if number == stream))
        if record.snapshot:
            found += self.in_tree(record.snapshot)
        found += self._in_files(
            [(row.path, row.content, row.size) for row in record.changes if row.action in WRITES]
        )
        if self._overlap:
            found += self._findings(RECORD, [record.encode()])
        return first_places(found)

    def in_tree(self, tree: Digest) -> list[Finding]:
        from snapcache.engine.secrets.trees import credential_files_of
        from snapcache_store.trees import FILE, LINK, walk_tree

        if not self._overlap:
            return self.in_credential_files(credential_files_of(self._blobs, tree))
        files, names = [], []
        for path, entry in walk_tree(self._blobs, tree):
            names += [path, entry.content] if entry.kind == LINK else [path]
            if entry.kind == FILE:
                files.append((path, entry.content, entry.size))
        return first_places([*self._in_files(files), *self._findings(NAME, [b"\0".join(names)])])

    def in_credential_files(self, files: Iterable[tuple[bytes, bytes, int]]) -> list[Finding]:
        """Takes each one's path, digest and size."""
        found = []
        for path, digest, size in files:
            if size <= LARGEST and is_credential_file(path):
                data, shown = self._blobs.get(Digest(digest)), self.shown(path)
                # One that is a variable's value is found as that.
                found += [
                    Finding(shown, b"" if self._sources_in([name]) else name, shown)
                    for name, text in credentials_in(path, data)
                    if not self._sources_in([text])
                ]
                found += self._findings(shown, [data])
        return first_places(found)

    def shown(self, path: bytes) -> bytes:
        """With * from where a secret begins."""
        starts = [path.find(text) for text, _ in self._sought]
        starts += [mark.place_in(path) for mark in self._marks]
        start = min((at for at in starts if at >= 0), default=-1)
        return path if start < 0 else path[:start] + b"*"

    def _in_files(self, files: Sequence[tuple[bytes, bytes, int]]) -> list[Finding]:
        found = self.in_credential_files(files)
        if not self._overlap:
            return found
        sizes = {Digest(digest): size for _, digest, size in files if digest not in self._held}
        small = [digest for digest, size in sizes.items() if size <= _SMALL]
        for start in range(0, len(small), _BATCH_SIZE):
            batch = small[start : start + _BATCH_SIZE]
            contents = list(self._blobs.get_many(batch))
            is_clean = not self._sources_in([b"\0".join(contents)])
            for digest, data in zip(batch, contents, strict=True):
                self._held[digest] = () if is_clean else self._sources_in([data])
        for path, content, _ in files:
            if content not in self._held:
                self._held[content] = self._sources_in(self._blobs.stream(Digest(content)))
            found += [Finding(self.shown(path), *source) for source in self._held[content]]
        return found

    def _findings(self, place: bytes, pieces: Iterable[bytes]) -> list[Finding]:
        return [Finding(place, *source) for source in self._sources_in(pieces)]

    def _sources_in(self, pieces: Iterable[bytes]) -> list[Source]:
        found: list[Source] = []
        for window in _overlapping(pieces, self._overlap) if self._overlap else ():
            found += [source for text, source in self._sought if text in window]
            found += [Source(at.name, at.file) for at in self._marks if at.place_in(window) >= 0]
        return list(dict.fromkeys(found))


def first_places(findings: Iterable[Finding]) -> list[Finding]:
    first: dict[Source, Finding] = {}
    for finding in findings:
        first.setdefault(finding.source, finding)
    return list(first.values())


def _overlapping(pieces: Iterable[bytes], overlap: int) -> Iterator[bytes]:
    window = b""
    for piece in pieces:
        yield (window := window[-overlap:] + piece)
