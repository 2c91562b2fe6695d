"""Owners and extended attributes: a record holds neither."""

import os


def has_attributes(path: bytes) -> bool:
    """Whether a file has another owner or extended attributes, which no record holds."""
    status = os.lstat(path)
    groups = (os.getegid(), os.lstat(os.path.dirname(path)).st_gid)
    try:
        names = os.listxattr(path, follow_symlinks=False)
    except OSError:
        names = []
    is_ours = status.st_uid == os.geteuid() and status.st_gid in groups
    return not is_ours or any(name != "security.selinux" for name in names)


def attributes_of(path: bytes) -> str:
    return f"the owner or extended attributes of {os.fsdecode(path)}"
