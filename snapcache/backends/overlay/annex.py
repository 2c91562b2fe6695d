"""A folder outside the workspace that gets an overlay of its own."""

from __future__ import annotations

import os

from snapcache.backends.overlay.lowers import make_lowers, prepare_home
from snapcache.host import mounts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.backends.contract import Difference
    from snapcache.backends.stack import Stack


class Annex:
    """It shows `stack` at the place of its base, and keeps writes in `home`."""

    def __init__(self, stack: Stack, home: bytes) -> None:
        self.stack = stack
        self.home = home

    def mount(self, scratch: bytes, *, volatile: bool) -> bytes:
        """Call in the mount namespace. Returns the mount, which has yet to be put in its place."""
        upper, work, view = self.home + b"/upper", self.home + b"/work", scratch + b"/view"
        os.makedirs(view)
        prepare_home(self.home, os.stat(self.stack.base))
        lowers = make_lowers(self.stack, upper, scratch)
        mounts.mount_overlay(view, lowers, upper, work, volatile=volatile)
        return view

    def differences(self) -> list[Difference]:
        from snapcache.backends.overlay.upper import read_upper

        upper = self.home + b"/upper"
        return read_upper(upper, self.stack) if os.path.isdir(upper) else []
