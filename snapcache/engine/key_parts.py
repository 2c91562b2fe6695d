"""The parts that the keys of several kinds share."""

from __future__ import annotations

import os

from snapcache.version import __version__
from snapcache_store.files import current_umask

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def host_parts() -> dict[str, object]:
    system = os.uname()
    return {
        "the umask": current_umask(),
        "the platform": (system.sysname, system.machine),
        "the user (root or not)": os.geteuid() == 0,
        # The rules for observing may differ between releases.
        "snapcache's version": __version__,
    }


def variable_parts(variables: Mapping[bytes, bytes], workspace: bytes) -> dict[str, object]:
    """A NUL, which no value can hold, stands for the workspace."""
    place = workspace if workspace != b"/" else b"\0"
    return {
        "$" + os.fsdecode(name): value.replace(place, b"\0") for name, value in variables.items()
    }
