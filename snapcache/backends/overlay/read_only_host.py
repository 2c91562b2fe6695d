"""Makes the host read-only in a mount namespace, but for temporary folders and named caches."""

from __future__ import annotations

import os
import stat

from snapcache.backends.overlay.lowers import prepare_home
from snapcache.host import mounts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence


class ReadOnlyHost:
    """`private` folders show their content and keep writes in RAM; `writable` ones are the host's.

    `shared` ones are the host's too, and stay read-only even within a private folder. All are real
    paths, and any that is missing is passed over.
    """

    def __init__(
        self, private: Sequence[bytes], writable: Sequence[bytes], shared: Sequence[bytes]
    ) -> None:
        self._private = private
        self._writable = writable
        self._shared = shared
        # A folder on a tmpfs that outlasts the namespace, if the private folders' writes are to.
        self.lasting_ram = b""
        # A place -> what is to be seen there, and whether it may be written.
        self._kept: dict[bytes, tuple[int, bool]] = {}

    def prepare(self, ram: bytes, mount_points: Sequence[bytes]) -> None:
        """Call in the namespace, before the workspace is covered. `ram` is a folder on a tmpfs."""
        ram = self.lasting_ram or ram
        mount_points = [point for point in mount_points if point != ram]
        for number, folder in enumerate(self._private):
            if os.access(folder, os.W_OK):
                self._make_private(folder, b"%s/private%d" % (ram, number), mount_points)
        # A socket can't be reached through an overlay: ssh-agent's, X11's, a database's.
        for path in (*self._shared, *_bound_sockets()):
            if any(path.startswith(folder + b"/") for folder in self._private):
                self._keep(path, writable=False)
        for folder in self._writable:
            if os.access(folder, os.W_OK):
                self._keep(folder, writable=True)

    def apply(self, own: Mapping[bytes, bytes]) -> None:
        """`own` gives, by place, the mounts that were made since `prepare`. They stay writable."""
        for place, mount in own.items():
            self._kept[place] = (os.open(mount, os.O_PATH), True)
        has_writable_proc = not os.statvfs("/proc").f_flag & os.ST_RDONLY
        mounts.set_read_only(b"/", True, recursive=True)
        if has_writable_proc:
            mounts.set_read_only(b"/proc", False)
        for place, (handle, writable) in sorted(self._kept.items()):
            try:
                mounts.bind(b"/proc/self/fd/%d" % handle, place)
                if writable:
                    mounts.set_read_only(place, False)
            except FileNotFoundError:
                pass  # removed meanwhile, or hidden in the workspace
            os.close(handle)

    def _keep(self, path: bytes, *, writable: bool) -> None:
        try:
            self._kept[path] = (os.open(path, os.O_PATH | os.O_NOFOLLOW), writable)
        except OSError:
            pass

    def _make_private(self, folder: bytes, home: bytes, mount_points: Sequence[bytes]) -> None:
        upper, work, view = (home + name for name in (b"/upper", b"/work", b"/view"))
        status = os.stat(folder)
        is_new = not os.path.isdir(home)
        prepare_home(home, status)
        if is_new:
            os.mkdir(view)
            os.chmod(view, stat.S_IMODE(status.st_mode))
        try:
            # An overlay would hide a mount below it.
            is_overlaid = not any(point.startswith(folder + b"/") for point in mount_points)
            if is_overlaid:
                mounts.mount_overlay(view, [folder], upper, work, volatile=True)
        except OSError:
            is_overlaid = False
        if not is_overlaid:
            _bind_entries(folder, view)
        self._kept[folder] = (os.open(view, os.O_PATH), True)


def _bind_entries(folder: bytes, view: bytes) -> None:
    for entry in os.scandir(folder):
        stand_in = view + b"/" + entry.name
        try:
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), stand_in)
                continue
            if not os.path.lexists(stand_in):
                (os.mkdir if entry.is_dir() else os.mknod)(stand_in)
            mounts.bind(entry.path, stand_in)
        except (FileNotFoundError, FileExistsError, NotADirectoryError):
            continue


def _bound_sockets() -> set[bytes]:
    try:
        with open("/proc/net/unix", "rb") as table:
            paths = {b"/" + line.partition(b" /")[2] for line in table.read().split(b"\n")}
    except OSError:
        return set()
    return {path for path in paths if b"/../" not in path and _is_socket(path)}


def _is_socket(path: bytes) -> bool:
    try:
        return stat.S_ISSOCK(os.lstat(path).st_mode)
    except OSError:
        return False
