"""Turns a stack into an overlay's lower folders. A layer holds no whiteouts: a mask does."""

from __future__ import annotations

import os
import stat

from snapcache.backends.stack import Stack
from snapcache_store.files import remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection


def make_lowers(stack: Stack, upper: bytes, scratch: bytes) -> list[bytes]:
    """From top to bottom. Call in the mount namespace."""
    from snapcache.host import mounts

    lowers = [stack.base]
    used = (upper, *(layer.folder for layer in stack.layers))
    if any(folder.startswith(stack.base + b"/") for folder in used):
        # Overlayfs refuses a layer within another, unless it sees that one through a mount.
        lowers = [scratch + b"/base"]
        for folder in (lowers[0], scratch + b"/empty"):
            os.mkdir(folder)
        mounts.mount_overlay(lowers[0], [stack.base, scratch + b"/empty"])
    if stack.hidden:
        base = Stack(stack.base)
        # At the top it costs little to hide also what may only appear later.
        hidden = [path for path in stack.hidden if b"/" not in path or base.find(path)]
        lowers.append(_make_mask(scratch + b"/mask", hidden, base))
    for number, layer in enumerate(stack.layers):
        if layer.removed:
            beneath = Stack(stack.base, stack.layers[:number], stack.hidden)
            lowers.append(_make_mask(b"%s/mask%d" % (scratch, number), layer.removed, beneath))
        lowers.append(layer.folder)
    # Overlayfs refuses a folder twice, and the upper of two equal layers shows all that both would.
    return list(dict.fromkeys(reversed(lowers)))


def prepare_home(home: bytes, status: os.stat_result) -> None:
    """Gives it an `upper` like the folder of that status, and a `work` that can be mounted."""
    if os.path.isdir(home + b"/upper"):
        remove_tree(home + b"/work/work")  # a volatile mount leaves a mark there
        return
    os.makedirs(home + b"/work", exist_ok=True)
    os.mkdir(home + b"/upper")
    take_attributes(home + b"/upper", status)


def take_attributes(folder: bytes, status: os.stat_result) -> None:
    """A merged folder has the attributes of its topmost part."""
    if os.geteuid() == 0:
        try:
            os.chown(folder, status.st_uid, status.st_gid)
        except OSError:
            pass  # the owner has no id in this user namespace
    os.chmod(folder, stat.S_IMODE(status.st_mode))
    os.utime(folder, ns=(status.st_atime_ns, status.st_mtime_ns))


def _make_mask(mask: bytes, paths: Collection[bytes], beneath: Stack) -> bytes:
    os.mkdir(mask)
    made: dict[bytes, os.stat_result] = {}
    removed = set(paths)
    for path in sorted(path for path in removed if path.rpartition(b"/")[0] not in removed):
        names = path.split(b"/")
        try:
            for count in range(1, len(names)):
                folder = b"/".join(names[:count])
                if folder not in made:
                    status = os.lstat(beneath.find(folder) or b"")
                    if not stat.S_ISDIR(status.st_mode):
                        raise FileNotFoundError
                    os.mkdir(mask + b"/" + folder)
                    made[folder] = status
            os.mknod(mask + b"/" + path, stat.S_IFCHR, 0)
        except (FileExistsError, FileNotFoundError):
            continue  # its folder is hidden already, or is not there
    for folder, status in reversed(made.items()):
        take_attributes(mask + b"/" + folder, status)
    return mask
