"""tsc leaves its output folder out of its sources only while its settings have no `exclude`."""

from __future__ import annotations

import os
import re

from snapcache.paths import is_within


def is_settings_file(path: bytes) -> bool:
    name = os.path.basename(path)
    return name.startswith((b"tsconfig", b"jsconfig")) and name.endswith(b".json")


def may_take_for_sources(folder: bytes, settings_path: bytes, settings: bytes) -> bool:
    """Whether a second run under these settings might compile what it finds in the folder."""
    base = os.path.dirname(settings_path)
    excluded = _patterns(b"exclude", settings)
    if excluded is None:
        return False
    for pattern in excluded:
        name = pattern.rstrip(b"*/")
        if is_within(folder, os.path.normpath(os.path.join(base, name))) or (
            name == b"**/" + os.path.basename(folder)
        ):
            return False
    included = _patterns(b"include", settings)
    starts = [re.split(rb"[^/]*[*?]", pattern)[0] for pattern in included or [b""]]
    return any(is_within(folder, os.path.normpath(os.path.join(base, start))) for start in starts)


def _patterns(key: bytes, settings: bytes) -> list[bytes] | None:
    # The file may hold comments, so it is no JSON.
    found = re.search(rb'"%s"\s*:\s*\[([^\]]*)' % key, settings)
    return re.findall(rb'"([^"]*)"', found[1]) if found else None
