"""Copies the files that say where a repository stands, so that later commands can't move them."""

from __future__ import annotations

import os
import stat

from snapcache.backends.overlay.lowers import take_attributes
from snapcache.forks.git import layout
from snapcache.forks.git.repositories import read_text
from snapcache_store.files import write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Mapping

# Git replaces these and never writes into them, so a link is as good as a copy.
_LINKABLE = (b"index", b"packed-refs", b"sharedindex.")
# A link changes the host's ctime, which wakes file watchers. Below this size a copy is as quick.
_LINKED_FROM_BYTES = 128 << 10
# Each loose ref costs about 0.05 ms to pin in RAM, and a branch's reflog as much again.
_FEW_LOOSE_REFS = 32
# Small enough for its memory to be used again, and not mapped afresh.
_BLOCK_BYTES = 64 << 10
_ALWAYS_HIDDEN = (b"index", b"index.lock", b"HEAD.lock", *layout.OPERATION)


class Pinning:
    """Fills a layer that is to lie over `root`. `removed` is what it must hide of the host's."""

    def __init__(self, root: bytes, layer: bytes, stand_ins: Mapping[bytes, bytes] = {}) -> None:
        self._stand_ins = stand_ins
        self.removed: set[bytes] = set()
        self._root = root
        self._layer = layer
        self._folders: dict[bytes, os.stat_result] = {}

    def pin(self, common: bytes, checkouts: Collection[bytes], *, may_skimp: bool = False) -> None:
        """With `may_skimp`, where loose refs are many, only the checked-out branches are pinned."""
        # A commit writes the index last, and packing removes loose refs last. In this order, a
        # race with either leaves no ref out and no index behind its branch.
        if may_skimp and _has_many_files(common + b"/refs"):
            heads = (read_text(own + b"/HEAD").partition(b"ref: ")[2] for own in checkouts)
            refs = [head for head in heads if head.startswith(b"refs/") and b".." not in head]
        else:
            refs = [b"refs", b"logs/refs/heads", b"logs/refs/stash", b"packed-refs"]
        for path in (*refs, b"reftable"):
            self._pin_path(common + b"/" + path)
        self._hide(common + b"/packed-refs.lock")
        if common not in checkouts:
            for name in (b"HEAD", b"shallow", *layout.CONFIGS):
                self.pin_file(common + b"/" + name)
        for own in checkouts:
            self._pin_checkout(own, is_linked=own != common)

    def pin_file(self, path: bytes) -> None:
        self._make_folder(os.path.dirname(path))
        try:
            _duplicate(self._stand_ins.get(path, path), self._place(path))
        except (FileNotFoundError, FileExistsError):
            pass

    def finish(self) -> None:
        for folder, status in reversed(self._folders.items()):
            take_attributes(self._place(folder), status)

    def _pin_checkout(self, own: bytes, *, is_linked: bool) -> None:
        for name in _ALWAYS_HIDDEN:
            self._hide(own + b"/" + name)
        self._pin_path(own + b"/logs/HEAD")
        for entry in list(os.scandir(own)):
            if layout.is_transient(entry.name):
                self._hide(entry.path)
            elif entry.name == b"packed-refs":
                continue
            elif not entry.is_dir():
                self.pin_file(entry.path)
            elif entry.name in layout.OPERATION or (
                is_linked and entry.name in (b"refs", b"reftable")
            ):
                self._pin_path(entry.path)

    def _pin_path(self, path: bytes) -> None:
        """A file or a whole folder, or its absence."""
        self._hide(path)
        if os.path.isdir(path):
            self._pin_folder(path)
        elif os.path.lexists(path):
            self.pin_file(path)

    def _pin_folder(self, folder: bytes) -> None:
        try:
            self._make_folder(folder)
            entries = list(os.scandir(folder))
        except FileNotFoundError:
            return
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                self._pin_folder(entry.path)
            elif not entry.name.endswith(b".lock"):
                self.pin_file(entry.path)

    def _make_folder(self, folder: bytes) -> None:
        if folder not in self._folders:
            status = os.stat(folder)
            if folder != self._root:
                self._make_folder(os.path.dirname(folder))
            os.mkdir(self._place(folder), 0o700)
            self._folders[folder] = status

    def _hide(self, path: bytes) -> None:
        self.removed.add(path[len(self._root) + 1 :])

    def _place(self, path: bytes) -> bytes:
        return self._layer + path[len(self._root) :]


def _has_many_files(folder: bytes) -> bool:
    count, pending = 0, [folder]
    while pending:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    if (count := count + 1) > _FEW_LOOSE_REFS:
                        return True
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        except FileNotFoundError:
            continue
    return False


def _duplicate(source: bytes, target: bytes) -> None:
    """It keeps the mtime, by which git knows which entries of an index to distrust."""
    status = os.stat(source)
    if not stat.S_ISREG(status.st_mode):
        return
    if status.st_size >= _LINKED_FROM_BYTES and os.path.basename(source).startswith(_LINKABLE):
        try:
            os.link(os.path.realpath(source), target)
        except OSError:
            pass  # another file system, or another's file
        else:
            return
    with open(source, "rb", buffering=0) as original, open(target, "xb", buffering=0) as copy:
        status = os.fstat(original.fileno())
        while block := original.read(_BLOCK_BYTES):
            write_all(copy.fileno(), block)
    take_attributes(target, status)
