"""The parts that the keys of several kinds share."""

from __future__ import annotations

import os

from snapcache.version import __version__
from snapcache_store.files import current_umask

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from snapcache.records.roots import Roots
    from snapcache.records.task import Options


def host_parts() -> dict[str, object]:
    system = os.uname()
    return {
        "the umask": current_umask(),
        "the platform": (system.sysname, system.machine),
        "the user (root or not)": os.geteuid() == 0,
        # The rules for observing may differ between releases.
        "snapcache's version": __version__,
    }


def variable_parts(variables: Mapping[bytes, bytes], roots: Roots) -> dict[str, object]:
    return {"$" + os.fsdecode(name): roots.hidden(value) for name, value in variables.items()}


def settings_part(options: Options) -> dict[str, object]:
    lists = (options.ignore, options.overwriters, options.comparers, options.profiles)
    return {"the lists in the settings": lists}
