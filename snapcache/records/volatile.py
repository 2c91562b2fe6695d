"""Decides whether a run could have known a volatile variable.

This is worked out when one first differs, so that a miss need not search every input for names.
"""

from __future__ import annotations

import os

from snapcache.process.descriptors import input_files
from snapcache.records.contents import COMPRESSED, GZIP, ZIP, inputs_of, log_of, outputs_of, peeked
from snapcache.records.key import descriptor_name
from snapcache.records.relocation import with_home_moved
from snapcache.records.roots import has_word, roots_of
from snapcache.records.terms import EVERY_VARIABLE, roots_in, terms_of
from snapcache.records.variables import OF_A_JOB, name_matcher
from snapcache_store.digest import digest_bytes
from snapcache_store.errors import StoreError
from snapcache_store.packing import pack, unpack
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

    from snapcache.records.disk import Disk
    from snapcache.records.key import Key
    from snapcache.records.record import Record
    from snapcache_store.store import Store

    # Each word that was found, with the first place that holds it.
    Words = dict[bytes, bytes]

_IN_A_NAME = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
_LONGEST_NAME = 128
# Ends a word from a binary, where the next string may follow with nothing between. Alone, it
# stands for a file that can't be searched.
_OPEN_END = b"*"
# Begins a word from a CI detector. What that says of a pull request, one asks for by this name.
_IN_A_DETECTOR, _ASKS_DETECTOR = b"?", b"isPR"
_INSTALLED = (b"node_modules/", b"site-packages/", b".yarn/")
# Of a package's files, these only describe its code.
_NEVER_RUN = (b".d.ts", b".d.mts", b".d.cts", b".map", b".pyi", b".md")
_MEMOS = b"names/"
# A search of fewer bytes is quicker than keeping its result. Opening a file counts as this many.
_WORTH_A_MEMO, _COST_OF_A_FILE = 2 << 20, 8 << 10
_SHORTEST_TELLING_PATH = 16
# By content and stems. Hundreds of subtasks share one compiler.
_searched: dict[bytes, Words] = {}


def differing_variables(record: Record, key: Key) -> list[str]:
    recorded = terms_of(record).volatile
    return sorted(n for n in {*recorded, *key.volatile} if recorded.get(n) != key.volatile.get(n))


def words_in(pieces: Iterable[bytes], stems: Collection[bytes]) -> set[bytes]:
    """The words that begin with one of the stems."""
    words, window, is_binary = set(), b" ", False
    for piece in (each for part in (pieces, [b" "]) for each in part):
        window, is_binary = window[-_LONGEST_NAME:] + piece, is_binary or b"\0" in piece
        for stem in stems:
            at = window.find(stem, 1)
            while at > 0:
                text = window[at : at + _LONGEST_NAME - 1]
                rest = text.lstrip(_IN_A_NAME)
                word = text[: len(text) - len(rest)]
                # One that the window cuts comes again in the next.
                if rest or len(text) == _LONGEST_NAME - 1:
                    if not is_binary and _begins_word(window, at):
                        words.add(word)
                    elif is_binary and _tells_in_binary(word, window[at - 1 : at] + rest[:1]):
                        words.add(word + _OPEN_END)
                at = window.find(stem, at + 1)
    return words


def _tells_in_binary(word: bytes, neighbours: bytes) -> bool:
    """A few letters occur there by chance, so a mere beginning must be a string of its own."""
    is_beginning = word.endswith(b"_") and word.count(b"_") == 1
    return not is_beginning or neighbours in (b"\0\0", b"\0%")


def _is_a_tools_host_name(word: bytes, path: bytes) -> bool:
    """bash, Node and many packages have that word. The host's name is no input in any case."""
    return word.startswith(b"HOSTNAME") and (word.endswith(_OPEN_END) or b"node_modules/" in path)


def _begins_word(text: bytes, at: int) -> bool:
    """Also after an escape such as \\n, or an option such as -D."""
    return text[at - 1] not in _IN_A_NAME or text[at - 2 : at - 1] in (b"\\", b"-")


def stem_of(name: bytes) -> bytes:
    return b"".join(name.partition(b"_")[:2])


def stands_for(word: bytes, name: bytes) -> bool:
    """A word that ends in an underscore may be the beginning of names that are put together."""
    bare = word.removesuffix(_OPEN_END)
    if bare.endswith(b"_") and name.startswith(bare):
        return True
    return bare == name or (bare != word and (not bare or bare.startswith(name)))


class Knowledge:
    """Of a record whose observations hold."""

    def __init__(
        self,
        store: Store,
        name: bytes,
        record: Record,
        disk: Disk,
        environment: Mapping[bytes, bytes],
    ) -> None:
        self._store = store
        self._name = name
        self._disk = disk
        self._environment = environment
        self._roots = roots_of(disk.workspace, environment)
        self._record = with_home_moved(record, self._roots)
        self._effort = 0

    def of(self, variables: Collection[str]) -> dict[str, str]:
        """Those that the run could have known, each with how. Their names begin with a $."""
        terms = terms_of(self._record)
        if EVERY_VARIABLE in terms.known:
            return dict.fromkeys(variables, "it listed its variables")
        if shown := [variable for variable in variables if variable in terms.known]:
            return dict.fromkeys(shown, "its output holds the value")
        names = {variable: os.fsencode(variable[1:]) for variable in variables}
        stems = sorted(
            {*map(stem_of, names.values()), *[_ASKS_DETECTOR] * bool(terms.ci_detectors)}
        )
        command = _spelled_out([b" ".join(self._record.argv)], stems)
        places = dict.fromkeys(words_in(command, stems), b"its command")
        for number in input_files():
            if (stream := descriptor_name(number)) in terms.streams:
                text = _spelled_out(_read(number), stems)
                places |= dict.fromkeys(
                    words_in(text, stems), b"stdin" if not number else stream.encode()
                )
        for other, value in self._environment.items():
            # A CI service names some of its files after the variables that lead to them.
            if stem_of(other) not in stems:
                places |= dict.fromkeys(words_in([value], stems), b"$" + other)
        places = self._remembered(self._name, stems, lambda: self._search(stems)) | places
        is_asked = any(
            word[:1] != _IN_A_DETECTOR and stands_for(word, _ASKS_DETECTOR) for word in places
        )
        found = {}
        for variable, name in names.items():
            is_idle = not is_asked and self._is_idle(name, was_set=variable in terms.volatile)
            for word, place in places.items():
                if stands_for(word if is_idle else word.removeprefix(_IN_A_DETECTOR), name):
                    found[variable] = (
                        f"{os.fsdecode(place)} {'may name' if word == _OPEN_END else 'names'} it"
                    )
        return found

    def _is_idle(self, name: bytes, *, was_set: bool) -> bool:
        """Whether a detector says the same now. Without $CI, it goes by which variables are set."""
        is_ci_as_before = b"CI" in self._environment or (was_set and name in self._environment)
        return is_ci_as_before and name_matcher(OF_A_JOB)(name)

    def _search(self, stems: list[bytes]) -> Words:
        record, blobs = self._record, self._store.blobs
        places: Words = {}
        old = roots_in(record)
        detectors = {old.moved(path, self._roots) for path in terms_of(record).ci_detectors}
        for row, pieces in inputs_of(record, self._disk):
            is_own = row.path[:1] != b"/" and not any(part in row.path for part in _INSTALLED)
            if not is_own and row.path.endswith(_NEVER_RUN):
                continue
            search = self._searcher(row.path, pieces, stems, is_own=is_own)
            words = self._remembered(row.value + b"own" * is_own, stems, search)
            mark = _IN_A_DETECTOR * (row.path in detectors)
            for word in words:
                if not _is_a_tools_host_name(word, row.path):
                    places.setdefault(mark + word, row.path)
        # A program that it made and ran may name one. A dump of them all holds $PATH too.
        path = self._roots.moved(self._environment.get(b"PATH", b""), old)
        for place, pieces in (*outputs_of(record, blobs), (b"its log", log_of(record, blobs))):
            found = dict.fromkeys(
                words_in(self._watching(pieces, path, place, places), stems), place
            )
            places = found | places
        return places

    def _watching(
        self, pieces: Iterator[bytes], path: bytes, place: bytes, places: Words
    ) -> Iterator[bytes]:
        last = b""
        for piece in self._counted(pieces):
            if len(path) >= _SHORTEST_TELLING_PATH and has_word([last[-len(path) :], piece], path):
                places[_OPEN_END] = place
            yield (last := piece)

    def _searcher(
        self, path: bytes, stream: Iterator[bytes], stems: list[bytes], *, is_own: bool
    ) -> Callable[[], Words]:
        def search() -> Words:
            first, pieces = peeked(stream)
            if first.startswith((ZIP, GZIP)):
                pieces = (_members if first.startswith(ZIP) else _inflated)(
                    self._disk.absolute(path)
                )
            elif first.startswith(COMPRESSED):
                return {_OPEN_END: b""}
            elif is_own and b"\0" not in first:
                pieces = _spelled_out(pieces, stems)
            try:
                return dict.fromkeys(words_in(self._counted(pieces), stems), b"")
            except Exception:  # a damaged archive raises errors of many kinds
                return {_OPEN_END: b""}

        return search

    def _counted(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        self._effort += _COST_OF_A_FILE
        for piece in pieces:
            self._effort += len(piece)
            yield piece

    def _remembered(self, content: bytes, stems: list[bytes], search: Callable[[], Words]) -> Words:
        memo = _MEMOS + digest_bytes(pack((content, stems))).hex().encode()
        if memo not in _searched and (ref := self._store.refs.get(memo)):
            _searched[memo] = unpack(ref.note)
        if memo not in _searched:
            before = self._effort
            _searched[memo] = search()
            if self._effort - before >= _WORTH_A_MEMO:
                try:
                    self._store.refs.set(memo, Ref(note=pack(_searched[memo])))
                except StoreError:
                    pass
        return _searched[memo]


def _spelled_out(pieces: Iterable[bytes], stems: Collection[bytes]) -> Iterator[bytes]:
    """The project's own text may give a name in lower case, or a prefix without its underscore."""
    import re

    # $CI is a variable of its own.
    bare = b"|".join(re.escape(stem[:-1]) for stem in stems if stem[-1:] == b"_" and stem != b"CI_")
    for piece in pieces:
        text = re.sub(rb"""(?<=["'^(|])(%s)(?=["'|)/])""" % bare, rb"\1_", piece) if bare else piece
        # So that a name may go on in the next piece, this one's own end comes last.
        yield from (text[:_LONGEST_NAME], b" ", text.upper(), b" ", text)


def _read(descriptor: int) -> Iterator[bytes]:
    offset = 0
    while piece := os.pread(descriptor, 1 << 20, offset):
        offset += len(piece)
        yield piece


def _members(archive: bytes) -> Iterator[bytes]:
    """Java's classes and Yarn's packages are run from within zip files."""
    import zipfile

    with zipfile.ZipFile(os.fsdecode(archive)) as opened:
        for member in opened.infolist():
            with opened.open(member) as file:
                while piece := file.read(1 << 20):
                    yield piece


def _inflated(path: bytes) -> Iterator[bytes]:
    import gzip

    with gzip.open(path) as file:
        while piece := file.read(1 << 20):
            yield piece
