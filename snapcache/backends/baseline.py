"""What each path held when a fork took its own version of it. Conflicts are decided against that.

A copy is read when it is made. An overlay keeps no earlier version, so a path's base is read from
the workspace after the command that changed it, if its ctime shows that it is still the same.
A path without a base has been changed by both sides. The file of bases is not synced: if it is
lost, ctimes alone decide, which can only add conflicts.
"""

from __future__ import annotations

import marshal
import os
from stat import S_ISDIR, S_ISLNK, S_ISREG

from snapcache.backends.host_edits import HostEdits
from snapcache.backends.stack import Stack
from snapcache.named_tuple import NamedTuple
from snapcache.paths import within_any
from snapcache.writing.attributes import user_attributes
from snapcache_store.digest import digest_file
from snapcache_store.files import write_atomically

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Iterable, Mapping, Sequence

    from snapcache.backends.contract import Difference

BASES = b"/bases"


class Base(NamedTuple):
    # 0 if nothing was there.
    mode: int = 0
    # A file's digest or a link's text. None if it could not be read.
    content: bytes | None = b""
    attributes: Mapping[str, bytes] = {}
    mtime_ns: int = 0
    # Of the workspace's file, if it was read from there. It stands in for an unreadable content.
    ctime_ns: int = 0
    # Whether it was a setup's file, which the workspace need not have.
    is_layered: bool = False

    def equals(self, other: Base) -> bool:
        return self.content is not None and self[:3] == other[:3]


NOTHING = Base()
# Something was there, and the workspace lost it before it could be read.
LOST = Base(-1, None)


def base_at(path: bytes) -> Base:
    status, content, attributes = os.lstat(path), b"", {}
    if S_ISLNK(status.st_mode):
        content = os.readlink(path)
    elif S_ISREG(status.st_mode) or S_ISDIR(status.st_mode):
        try:
            content = digest_file(path) if S_ISREG(status.st_mode) else b""
            attributes = user_attributes(path)
        except PermissionError:
            return Base(status.st_mode, None, {}, status.st_mtime_ns, status.st_ctime_ns)
    return Base(status.st_mode, content, attributes, status.st_mtime_ns, status.st_ctime_ns)


class Baseline:
    """`beneath` is what the fork was shown, and `since_ns` since when it has had a path.

    `listing` gives what `list_workspace` did when the fork began. Bases last in `home`, if given.
    """

    def __init__(
        self,
        beneath: Stack,
        since_ns: Callable[[bytes], int],
        listing: Callable[[], Mapping[bytes, int]],
        home: bytes = b"",
    ) -> None:
        self.workspace = beneath.base
        self.listing = listing
        self.home = home
        self._beneath = beneath
        self._since_ns = since_ns
        self._bases: dict[bytes, Base] = {}
        # Files that the command wrote without replacing them, where a trace has shown that.
        self.in_place: set[bytes] = set()
        self._saved = b""
        try:
            if home:
                with open(home + BASES, "rb") as file:
                    self._saved = file.read()
                bases, in_place = marshal.loads(self._saved)
                self._bases = {path: Base._make(base) for path, base in bases.items()}
                self.in_place = set(in_place)
        except (OSError, EOFError, ValueError, TypeError):
            pass

    def get(self, path: bytes) -> Base | None:
        return self._bases.get(path)

    def assume(self, path: bytes, base: Base) -> None:
        """For a fork that knows what it began with."""
        self._bases[path] = base

    def note(self, differences: Iterable[Difference], applied: Container[bytes] = ()) -> None:
        """Gives a base to each that lacks one. `applied` are files that no layer covers now."""
        paths = [path for path, _ in differences if path not in self._bases]
        host = HostEdits(self.workspace, self.listing() if paths else {})
        # A stack remembers the folders that it has seen, and those may have changed.
        beneath = Stack(self.workspace, self._beneath.layers, self._beneath.hidden)
        for path in paths:
            is_own = path == b"." or path in applied
            shown = self.workspace + b"/" + path if is_own else beneath.find(path)
            try:
                if base := self._read(path, shown, host):
                    self._bases[path] = base
            except (FileNotFoundError, NotADirectoryError):
                continue  # it has just been deleted

    def note_copy(self, sources: Iterable[tuple[bytes, bytes]]) -> None:
        """Call with each path of a copy that has just been made. Git has its own bases."""
        beneath = self._beneath
        for path, source in sources:
            if b"/.git/" in b"/" + path or within_any(path, beneath.hidden):
                continue
            if not beneath.layers or beneath.find(path) == self.workspace + b"/" + path:
                # A copy's `.git` file leads to a git folder of its own.
                shown = self.workspace + b"/" + path if path.split(b"/")[-1] == b".git" else source
                self._bases[path] = base_at(shown)._replace(ctime_ns=0)

    def agree(self, differences: Iterable[Difference]) -> None:
        """These have reached the workspace, and later changes count from there."""
        for path, source in differences:
            self._bases[path] = base_at(source)._replace(ctime_ns=0) if source else NOTHING

    def keep_only(self, differences: Sequence[Difference]) -> None:
        """At every other path, an overlay shows the workspace as it is now."""
        paths = {path for path, _ in differences}
        self._bases = {path: base for path, base in self._bases.items() if path in paths}

    def save(self) -> None:
        bases = {path: tuple(base) for path, base in self._bases.items()}
        # Version 2 shares no objects, so equal values give equal bytes.
        data = marshal.dumps((bases, sorted(self.in_place)), 2)
        try:
            if self.home and data != self._saved:
                write_atomically(self.home + BASES, data, sync=False)
                self._saved = data
        except OSError:
            pass  # on a full disk, a fork must still be able to give up its changes

    def move_to(self, home: bytes) -> None:
        self.home, self._saved = home, b""
        self.save()

    def is_edited(self, path: bytes, found: os.stat_result | None) -> bool:
        """Whether the workspace, which has `found` at the path, differs from the base."""
        base = self._bases.get(path)
        if base is None:
            return found is not None and not S_ISDIR(found.st_mode)
        if found is None:
            return base.mode != 0 and not base.is_layered
        if S_ISDIR(found.st_mode):
            return base.mode <= 0 or not S_ISDIR(base.mode)
        if found.st_mode != base.mode:
            return True
        if base.content is None:
            return found.st_ctime_ns != base.ctime_ns
        # No stamp is proof: files of one checkout share theirs, and a folder's move keeps them.
        return not base.equals(base_at(self.workspace + b"/" + path))

    def _read(self, path: bytes, shown: bytes | None, host: HostEdits) -> Base | None:
        own, found = self.workspace + b"/" + path, host.find(path)
        # What a setup has changed goes back along with the command's own change.
        is_changed = any(path in layer.changed for layer in self._beneath.layers)
        if shown and shown != own and not is_changed:
            return base_at(shown)._replace(ctime_ns=0, is_layered=True)
        if found is None:
            is_covered = within_any(path, self._beneath.hidden)
            return (
                LOST if not is_covered and host.was_removed(path, self._since_ns(path)) else NOTHING
            )
        if shown is None:
            return NOTHING
        if S_ISDIR(found.st_mode):
            return base_at(own)
        if host.is_newer(path, self._since_ns(path)):
            return None
        base = base_at(own)
        return base if os.lstat(own).st_ctime_ns == found.st_ctime_ns else None
