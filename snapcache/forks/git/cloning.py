"""Gives a fork's clone the same pins, and the same writes in git folders outside the workspace."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable

from snapcache.backends.copy.backend import clone_copy
from snapcache.forks.git.pins import Pins
from snapcache.forks.git.sharing import share_store


def clone_pins(home: bytes, new_home: bytes, clone_upper: Callable[[bytes, bytes], None]) -> None:
    pins = Pins(home + b"/git", b"")
    if not os.path.isdir(pins.folder):
        return
    pins.load()
    for area, clone in zip(pins.areas, copy_pins(pins, new_home).areas, strict=True):
        if os.path.isdir(area.home + b"/upper"):
            os.makedirs(clone.home + b"/work")
            clone_upper(area.home + b"/upper", clone.home + b"/upper")
        elif os.path.exists(area.home + b"/survey"):
            os.mkdir(clone.home)
            clone_copy(area.home, clone.home, os.path.basename(area.root), ())


def copy_pins(pins: Pins, new_home: bytes) -> Pins:
    """With what has been agreed since."""
    twin = Pins(new_home + b"/git", pins.workspace)
    os.mkdir(twin.folder, 0o700)
    for entry in list(os.scandir(pins.folder)) if os.path.isdir(pins.folder) else ():
        if entry.is_file():
            shutil.copy2(entry.path, twin.folder + b"/" + entry.name)
    twin.load()
    for area, copy in zip(pins.areas, twin.areas, strict=True):
        # No pin ever changes.
        share_store(area.layer.folder, copy.layer.folder)
    return twin
