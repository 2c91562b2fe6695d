"""A fork's pins: git's HEAD, index and refs as the fork found them.

They lie as a layer over the host's git folder, whose objects show through. They are also the base
against which the fork's and the host's later changes are told apart.
"""

from __future__ import annotations

import marshal
import os

from snapcache.backends.stack import Layer, Stack
from snapcache.forks.git.pinning import Pinning
from snapcache.host.clock import file_clock_after
from snapcache.paths import is_within
from snapcache_store.files import remove_tree, write_atomically

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from snapcache.forks.git.repositories import Repositories

_RECORD = b"/record"
# Beside the pins, what `rescue` has kept.
RESCUED = b"/rescued"
# A file among the pins. It says that the host may have the fork's refs or index already.
BEGUN = b"/begun"


class Area:
    """The workspace, or a git folder outside it. `home` is for the fork's writes in the latter."""

    def __init__(self, root: bytes, home: bytes, removed: Collection[bytes]) -> None:
        self.root = root
        self.home = home
        self.layer = Layer(home + b"-pinned", removed)

    def pinned(self, path: bytes) -> bytes:
        return self.layer.folder + path[len(self.root) :]


class Pins:
    """Kept in `folder`. With no `repositories`, git's files are as live as any others."""

    def __init__(self, folder: bytes, workspace: bytes, since_ns: int = 0) -> None:
        self.folder = folder
        self.workspace = workspace
        self.since_ns = since_ns
        self.repositories: Repositories = {}
        self.areas: list[Area] = []
        # For a file that a setup has changed, where its version is.
        self.stand_ins: dict[bytes, bytes] = {}

    def load(self) -> bool:
        """Returns whether there are any. A damaged record counts as none, which is safe."""
        try:
            with open(self.folder + _RECORD, "rb") as file:
                self.since_ns, self.repositories, areas = marshal.load(file)
        except (FileNotFoundError, EOFError, ValueError, TypeError):
            return False
        self.areas = [self._area(number, *area) for number, area in enumerate(areas)]
        return True

    def take(self, repositories: Repositories, *, may_skimp: bool, index: bytes = b"") -> None:
        """`index` is a file to pin even if it is a lock: a hook is given one as GIT_INDEX_FILE."""
        self.since_ns, self.repositories = file_clock_after(0), repositories
        pinnings: dict[bytes, Pinning] = {}
        # A folder sorts before those within it.
        for common in sorted(repositories):
            roots = (root for root in (self.workspace, *pinnings) if is_within(common, root))
            root = next(roots, common)
            if root not in pinnings:
                area = self._area(len(pinnings), root, ())
                os.makedirs(self.folder, 0o700, exist_ok=True)
                pinnings[root] = Pinning(root, area.layer.folder, self.stand_ins)
            pinnings[root].pin(common, repositories[common], may_skimp=may_skimp)
            if os.path.dirname(index) in repositories[common]:
                pinnings[root].pin_file(index)
        for number, (root, pinning) in enumerate(pinnings.items()):
            pinning.finish()
            self.areas.append(self._area(number, root, sorted(pinning.removed)))

    def save(self) -> None:
        areas = [(area.root, area.layer.removed) for area in self.areas]
        record = marshal.dumps((self.since_ns, self.repositories, areas))
        write_atomically(self.folder + _RECORD, record, sync=False)

    def remove(self) -> None:
        """The record goes first: without it, the rest is only litter."""
        self.repositories, self.areas = {}, []
        remove_tree(self.folder + _RECORD)
        remove_tree(self.folder)

    @property
    def outside(self) -> list[Area]:
        return [area for area in self.areas if area.root != self.workspace]

    def area_of(self, common: bytes) -> Area:
        if is_within(common, self.workspace):
            return next(area for area in self.areas if area.root == self.workspace)
        return next(area for area in self.outside if is_within(common, area.root))

    def over(self, stack: Stack) -> Stack:
        """The workspace's stack, with the pins on top."""
        layers = [area.layer for area in self.areas if area.root == self.workspace]
        return Stack(stack.base, (*stack.layers, *layers), stack.hidden)

    def _area(self, number: int, root: bytes, removed: Collection[bytes]) -> Area:
        return Area(root, b"%s/%d" % (self.folder, number), removed)
