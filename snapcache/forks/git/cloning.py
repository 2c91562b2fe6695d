"""Gives a fork's clone the same pins, and the same writes in git folders outside the workspace."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable

from snapcache.backends.copy.backend import clone_copy
from snapcache.forks.git.pins import Pins
from snapcache.forks.git.sharing import share_store


def clone_pins(home: bytes, new_home: bytes, clone_upper: Callable[[bytes, bytes], None]) -> None:
    pins, twin = Pins(home + b"/git", b""), Pins(new_home + b"/git", b"")
    if not os.path.isdir(pins.folder):
        return
    os.mkdir(twin.folder, 0o700)
    for entry in os.scandir(pins.folder):
        if entry.is_file():
            shutil.copy2(entry.path, twin.folder + b"/" + entry.name)
    pins.load()
    twin.load()
    for area, clone in zip(pins.areas, twin.areas, strict=True):
        # No pin ever changes.
        share_store(area.layer.folder, clone.layer.folder)
        if os.path.isdir(area.home + b"/upper"):
            os.makedirs(clone.home + b"/work")
            clone_upper(area.home + b"/upper", clone.home + b"/upper")
        elif os.path.exists(area.home + b"/survey"):
            os.mkdir(clone.home)
            clone_copy(area.home, clone.home, os.path.basename(area.root), ())
