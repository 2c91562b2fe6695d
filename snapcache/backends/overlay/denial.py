"""Finds out whether an overlay failed for this host's sake, or only for this workspace's."""

from __future__ import annotations

import errno

from snapcache.backends.scratch import Scratch
from snapcache.errors import UnavailableError
from snapcache.host import lacks
from snapcache.host.probes import overlay_errno
from snapcache.places import Places

# Not a full disk or a limit, which may pass.
_LASTING = (errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOSYS, errno.ENODEV, errno.ENOTSUP)


def note_denial(places: Places, workspace: bytes, error: UnavailableError) -> None:
    """Remembers it in the first case."""
    try:
        scratch = Scratch((places.scratch,), workspace)
    except UnavailableError:
        return
    try:
        if overlay_errno(scratch.path, in_ram=True) in _LASTING:
            lacks.remember(places.cache, lacks.OVERLAY, str(error))
    finally:
        scratch.close()
