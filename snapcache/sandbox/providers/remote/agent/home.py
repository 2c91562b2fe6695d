"""A sandbox's folder on the far side, below one that all of this user's sandboxes share.

objects/             files and listings, by the caller's digests; only a cache
sandboxes/LABEL/
    files/           the sandbox's root
    lock             held by its agent, whose id it holds
    keep             is there if it outlives its agent
    digests          pairs each SHA-256 with the caller's digest of the same bytes
"""

from __future__ import annotations

import errno
import fcntl
import os
import re
import signal
import time

from .host import mode_at, remove_all

_TAKEOVER_SECONDS = 30
_DAY = 24 * 3600
_UNUSED_SECONDS = 14 * _DAY
# The option `folder` may name one that holds other things too. Only such names are cleaned up.
_LABEL = re.compile(rb"snapcache-[0-9a-f]{24}")
_OBJECT = re.compile(rb"[fd][0-9a-f]{64}")


class Home:
    def __init__(self, base: bytes, label: bytes) -> None:
        self.base = os.path.realpath(os.path.expanduser(base))
        self.objects = self.base + b"/objects"
        self._parent = self.base + b"/sandboxes"
        self.folder = self._parent + b"/" + label
        self.root = self.folder + b"/files"
        self.is_held = False

    def create(self) -> None:
        os.makedirs(self.base, 0o700, exist_ok=True)
        for folder in (self.objects, self._parent):
            os.makedirs(folder, 0o700, exist_ok=True)
        # So that nobody takes a new folder for abandoned before its maker has locked it.
        with open(self.base + b"/lock", "ab") as registry:
            fcntl.flock(registry, fcntl.LOCK_EX)
            self._remove_abandoned()
            os.mkdir(self.folder, 0o700)
            self.take()
        os.mkdir(self.root)

    def take(self) -> None:
        """The caller is its only user, so an agent that still holds it has lost its connection."""
        lock = os.open(self.folder + b"/lock", os.O_RDWR | os.O_CREAT, 0o600)
        deadline, is_told = time.monotonic() + _TAKEOVER_SECONDS, False
        while not _try_lock(lock):
            if time.monotonic() > deadline:
                raise OSError(errno.EBUSY, "An earlier agent still holds the sandbox")
            is_told = is_told or _end_holder(os.pread(lock, 1000, 0))
            time.sleep(0.02)
        os.ftruncate(lock, 0)
        os.write(lock, b"%d %b" % (os.getpid(), _process_space()))
        self.is_held = True

    def wake(self) -> None:
        """One whose removal has begun lacks files, which `apply` would take for deletions."""
        self.take()
        if not mode_at(self.folder + b"/keep"):
            self.is_held = False
            raise OSError(errno.ENOENT, "The sandbox was being removed")

    def keep(self, is_kept: bool) -> None:
        if is_kept:
            os.close(os.open(self.folder + b"/keep", os.O_WRONLY | os.O_CREAT, 0o600))
            descriptor = os.open(self.folder, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
        else:
            remove_all(self.folder + b"/keep")

    def leave(self) -> None:
        """Call once the sandbox's processes have ended."""
        if not self.is_held:
            return
        if not mode_at(self.folder + b"/keep"):
            remove_all(self.root)
            remove_all(self.folder)
        try:
            self._evict()
        except OSError:
            pass  # another agent is at it too

    def _remove_abandoned(self) -> None:
        """Their agents were killed, or the host went down."""
        for label in filter(_LABEL.fullmatch, os.listdir(self._parent)):
            folder = self._parent + b"/" + label
            try:
                with open(folder + b"/lock", "r+b") as lock:
                    if not mode_at(folder + b"/keep") and _try_lock(lock.fileno()):
                        remove_all(folder)
            except OSError:
                continue

    def _evict(self) -> None:
        """Once a day, the objects that no sandbox has asked for in a while."""
        stamp = self.base + b"/lock"
        if time.time() - os.stat(stamp).st_mtime < _DAY:
            return
        os.utime(stamp)
        for folder, _, names in os.walk(self.objects):
            for name in filter(_OBJECT.fullmatch, names):
                if time.time() - os.stat(folder + b"/" + name).st_mtime > _UNUSED_SECONDS:
                    os.unlink(folder + b"/" + name)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _process_space() -> bytes:
    """Where an id means the same process. Machines and containers may share a home folder."""
    with open("/proc/sys/kernel/random/boot_id", "rb") as file:
        return file.read().strip() + os.readlink(b"/proc/self/ns/pid")


def _end_holder(note: bytes) -> bool:
    pid, _, space = note.partition(b" ")
    if space != _process_space():
        return False
    try:
        os.kill(int(pid), signal.SIGTERM)
    except ProcessLookupError:
        pass
    return True
