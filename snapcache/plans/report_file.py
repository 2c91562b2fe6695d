"""The file that `--report` names."""

from __future__ import annotations

import os

from snapcache.errors import UsageError


def check_report_path(path: str, flag: str = "--report") -> None:
    """Refuse before the command runs, not after."""
    place = path if os.path.exists(path) else os.path.dirname(path) or "."
    if not path or os.path.isdir(path) or not os.access(place, os.W_OK):
        raise UsageError(f"{flag} {path} can't be written; name a file in a writable folder")


def write_report(path: str, fields: object) -> None:
    import json

    with open(path, "w", encoding="utf-8") as file:
        file.write(json.dumps(fields, indent=2) + "\n")
