"""Keeps a user's store theirs when root works in it, as under `sudo -E` or in a container."""

from __future__ import annotations

import os
import stat

_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def hand_over(path: bytes) -> None:
    """Give what is root's at a path, and below it, to the owner of its folder.

    The owner can change the tree meanwhile, so no link is followed, and neither a file with hard
    links nor a mount is given away.
    """
    parent = os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
    try:
        status = os.fstat(parent)
        # A sticky folder is everyone's, and keeps their files apart.
        if not status.st_mode & stat.S_ISVTX:
            _give(parent, os.path.basename(path), (status.st_uid, status.st_gid))
    finally:
        os.close(parent)


def _give(parent: int, name: bytes, owner: tuple[int, int]) -> None:
    try:
        seen = os.lstat(name, dir_fd=parent)
        is_whiteout = stat.S_ISCHR(seen.st_mode) and not seen.st_rdev
        if stat.S_ISDIR(seen.st_mode) or (stat.S_ISREG(seen.st_mode) and not seen.st_uid):
            descriptor = os.open(name, _OPEN, dir_fd=parent)
            try:
                # On overlayfs only folders state the mount's own device.
                if stat.S_ISREG(seen.st_mode) or seen.st_dev == os.fstat(parent).st_dev:
                    _give_open(descriptor, owner)
            finally:
                os.close(descriptor)
        elif not seen.st_uid and (stat.S_ISLNK(seen.st_mode) or is_whiteout):
            os.chown(name, *owner, dir_fd=parent, follow_symlinks=False)
    except (OSError, RecursionError):
        pass  # the rest may still be given


def _give_open(descriptor: int, owner: tuple[int, int]) -> None:
    status = os.fstat(descriptor)
    is_folder = stat.S_ISDIR(status.st_mode)
    for child in os.listdir(descriptor) if is_folder else ():
        _give(descriptor, os.fsencode(child), owner)
    if not status.st_uid and (is_folder or status.st_nlink == 1):
        os.fchown(descriptor, *owner)


def denial(folder: bytes) -> str:
    """Cause and remedy, if another user's file keeps us out of a store's folder. Else empty."""
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        names = []
    root = os.path.dirname(folder)
    for path in (root, folder, *(folder + b"/" + name for name in names)):
        try:
            owner = os.lstat(path).st_uid
        except OSError:
            continue
        if owner != os.geteuid() and not os.access(path, os.R_OK):
            from shlex import quote

            return (
                f"{os.fsdecode(path)} belongs to {f'user {owner}' if owner else 'root'}; if the "
                f"store is yours, run `sudo chown -R {os.geteuid()} {quote(os.fsdecode(root))}`"
            )
    return ""
