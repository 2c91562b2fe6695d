"""Extended attributes, which include ACLs and file capabilities. No link is followed."""

from __future__ import annotations

import errno
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# These describe where a file lies, not the file.
_OF_THE_PLACE = ("user.overlay.", "trusted.overlay.", "security.selinux")
# A file system, or our rights, can't hold it. Any other error is a fault of the disk.
_REFUSALS = (errno.ENOTSUP, errno.EPERM, errno.EACCES, errno.EINVAL, errno.E2BIG, errno.ERANGE)


def attribute_names(path: bytes) -> list[str]:
    try:
        names = os.listxattr(path, follow_symlinks=False) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno not in _REFUSALS:
            raise
        return []
    return [name for name in names if not name.startswith(_OF_THE_PLACE)]


def read_attributes(path: bytes) -> dict[str, bytes]:
    """Those that we may read."""
    attributes = {}
    for name in attribute_names(path):
        try:
            attributes[name] = os.getxattr(path, name, follow_symlinks=False)
        except PermissionError:
            continue
    return attributes


def user_attributes(path: bytes) -> dict[str, bytes]:
    """Only these are compared: a copy may inherit an ACL from its folder."""
    return {name: value for name, value in read_attributes(path).items() if name[:5] == "user."}


def write_attributes(path: bytes, attributes: Mapping[str, bytes]) -> list[str]:
    """Returns the names of those that were refused."""
    refused = []
    for name, value in attributes.items():
        try:
            os.setxattr(path, name, value, follow_symlinks=False)
        except OSError as error:
            if error.errno not in _REFUSALS:
                raise
            refused.append(name)
    return refused


def can_hold(path: bytes, name: str) -> bool:
    """Whether the path's file system knows that kind of attribute."""
    try:
        os.getxattr(path, name, follow_symlinks=False)
    except OSError as error:
        return error.errno != errno.ENOTSUP
    return True
