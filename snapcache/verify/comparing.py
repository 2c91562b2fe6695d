"""Lists the differences between two results."""

from __future__ import annotations

import io
import os
import signal
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO

from snapcache.verify import check as kinds
from snapcache.verify import excerpts
from snapcache.verify.check import Difference, Rule
from snapcache.verify.result import Node, Result, Tree
from snapcache.verify.rules import MAX_NORMALIZED_SIZE, Rules, normalized

# Later differences get no diff: nobody reads that many.
_MOST_EXCERPTS = 100
_KIND_NAMES = {stat.S_IFREG: "a file", stat.S_IFDIR: "a folder", stat.S_IFLNK: "a link"}
_GIT_INDEX = Rule("**/.git/**/index", None, "git's index holds inode numbers and times")

# Names the built-in rule, if any, by which a path may differ in this kind.
Excuse = Callable[[bytes, str], Rule | None]


class Comparison:
    """`side` is what the cached side is called. `start` is the tree that both began with."""

    def __init__(
        self,
        side: str,
        start: Tree,
        rules: Rules,
        *,
        more_rules: Sequence[Rule] = (),
        excuse: Excuse | None = None,
        hard_links: bool = True,
    ) -> None:
        self._side = side
        self._start = start
        self._rules = rules
        self._normalizing = [*more_rules, *rules.normalizing]
        self._excuse = excuse
        self._hard_links = hard_links
        self._excerpts = 0
        # Each rule that fired in the latest comparison, and where.
        self.fired: dict[Rule, dict[bytes, None]] = {}

    def differences(self, real: Result, cached: Result) -> list[Difference]:
        self.fired, self._excerpts = {}, 0
        found = [*self._of_status(real.status, cached.status)]
        for name, file in real.streams.items():
            found += self._of_content(name, b"", file, cached.streams[name])
        for name in sorted(real.dependencies.keys() | cached.dependencies.keys()):
            versions = [side.dependencies.get(name, "absent") for side in (real, cached)]
            if versions[0] != versions[1]:
                found.append(self._contrast(kinds.DEPENDENCY, os.fsencode(name), *versions))
        found += self._of_trees(real.installed, cached.installed)
        known = {(difference.kind, difference.path) for difference in found}
        later = self._of_trees(real.tree, cached.tree)
        return found + [each for each in later if (each.kind, each.path) not in known]

    def _of_status(self, real: int, cached: int) -> Iterator[Difference]:
        if real != cached:
            yield self._contrast(kinds.EXIT_CODE, b"", _status(real), _status(cached))

    def _of_trees(self, real: Tree, cached: Tree) -> list[Difference]:
        found = []
        # A folder that one side lacks stands for all that is in it.
        lone: set[bytes] = set()
        for path in sorted(real.keys() | cached.keys()):
            for difference in self._of_nodes(path, real.get(path), cached.get(path)):
                if self._is_ignored(difference):
                    continue
                if os.path.dirname(path) not in lone:
                    found.append(difference)
                if difference.kind in (*kinds.PRESENCE, kinds.KIND):
                    lone.add(path)
        if self._hard_links:
            found += [each for each in self._of_twins(real, cached) if not self._is_ignored(each)]
        return found

    def _of_nodes(
        self, path: bytes, real: Node | None, cached: Node | None
    ) -> Iterator[Difference]:
        side = self._side
        if cached is None:
            yield Difference(kinds.MISSING, path, f"the real run leaves it, and {side} does not")
        elif real is None and path in self._start:
            summary = f"the real run deletes it, and {side} does not"
            yield Difference(kinds.NOT_DELETED, path, summary)
        elif real is None:
            yield Difference(kinds.EXTRA, path, f"{side} leaves it, and the real run does not")
        elif stat.S_IFMT(real.mode) != stat.S_IFMT(cached.mode):
            yield self._contrast(kinds.KIND, path, _kind(real), _kind(cached))
        elif stat.S_ISLNK(real.mode):
            if real.content != cached.content:
                texts = [self._normalized(node.content, path) for node in (real, cached)]
                if texts[0] != texts[1]:
                    yield self._contrast(kinds.LINK, path, *(f"-> {text}" for text in texts))
        else:
            if real.mode != cached.mode:
                modes = (f"mode {stat.S_IMODE(node.mode):o}" for node in (real, cached))
                yield self._contrast(kinds.MODE, path, *modes)
            if real.content != cached.content:
                yield from self._of_content(kinds.CONTENT, path, real.content, cached.content)

    def _of_twins(self, real: Tree, cached: Tree) -> Iterator[Difference]:
        files = sorted(
            path
            for path in real.keys() & cached.keys()
            if stat.S_ISREG(real[path].mode) and stat.S_ISREG(cached[path].mode)
        )
        for path, *firsts in zip(files, _twins(real, files), _twins(cached, files), strict=True):
            if firsts[0] != firsts[1]:
                states = (
                    "a file of its own" if first == path else f"one file with {os.fsdecode(first)}"
                    for first in firsts
                )
                yield self._contrast(kinds.HARD_LINK, path, *states)

    def _of_content(self, kind: str, path: bytes, *files: bytes) -> Iterator[Difference]:
        # Rules are for what differs: most files are the untouched same on both sides.
        if path:
            with _open(files[0]) as real, _open(files[1]) as cached:
                if excerpts.first_difference(real, cached) is None:
                    return
            if self._is_ignored(Difference(kind, path, "")):
                return
        is_small = max(map(os.path.getsize, files)) <= MAX_NORMALIZED_SIZE
        place = path or kind.encode()
        opener = self._open_normalized if is_small and self._normalizing else lambda f, _: _open(f)
        with opener(files[0], place) as real, opener(files[1], place) as cached:
            offset = excerpts.first_difference(real, cached)
            if offset is None:
                return
            difference = Difference(kind, path, f"differs from byte {offset:,}", offset=offset)
            if self._excerpts < _MOST_EXCERPTS:
                self._excerpts += 1
                _add_excerpt(difference, real, cached, offset)
        if self._normalizing and not is_small:
            difference.summary += f"; over {MAX_NORMALIZED_SIZE >> 20} MiB, so no rule was applied"
        yield difference

    def _open_normalized(self, file: bytes, place: bytes) -> BinaryIO:
        with _open(file) as opened:
            text = self._normalized(opened.read(), place)
        return io.BytesIO(text.encode(errors="surrogateescape"))

    def _normalized(self, data: bytes, place: bytes) -> str:
        text, fired = normalized(excerpts.as_text(data), self._normalizing)
        for rule in fired:
            self.fired.setdefault(rule, {})[place] = None
        return text

    def _is_ignored(self, difference: Difference) -> bool:
        path, kind = difference.path, difference.kind
        rule = self._rules.ignoring(path) or (self._excuse and self._excuse(path, kind))
        if not rule and kind == kinds.CONTENT and _is_git_index(path):
            rule = _GIT_INDEX
        if rule:
            self.fired.setdefault(rule, {})[path] = None
        return bool(rule)

    def _contrast(self, kind: str, path: bytes, *states: str) -> Difference:
        return Difference(kind, path, f"{states[0]} in the real run, {states[1]} in {self._side}")


def _add_excerpt(difference: Difference, real: BinaryIO, cached: BinaryIO, offset: int) -> None:
    difference.texts = excerpts.texts_around(real, cached, offset)
    if difference.texts:
        difference.summary += f", on line {excerpts.line_number(real, offset):,}"
        difference.lines = excerpts.text_diff(*difference.texts)
    else:
        difference.lines = excerpts.bytes_diff(real, cached, offset)


def _open(file: bytes) -> BinaryIO:
    """A file of the starting state that we may not read was copied as an empty one."""
    return open(file, "rb") if os.path.getsize(file) else io.BytesIO()


def _twins(tree: Tree, files: Iterable[bytes]) -> Iterator[bytes]:
    """For each file, the first that is one with it."""
    firsts: dict[tuple[int, int], bytes] = {}
    return (firsts.setdefault(tree[path].inode, path) for path in files)


def _is_git_index(path: bytes) -> bool:
    return path.endswith(b"/index") and b"/.git/" in b"/" + path


def _kind(node: Node) -> str:
    return _KIND_NAMES.get(stat.S_IFMT(node.mode), "a socket, pipe or device")


def _status(status: int) -> str:
    return str(status) if status >= 0 else f"signal {-status} ({signal.strsignal(-status)})"
