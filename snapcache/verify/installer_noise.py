"""The built-in rules for what differs between any two installs."""

from __future__ import annotations

from snapcache.capture.tools.installers import INSTALLERS
from snapcache.verify.check import CONTENT, Rule
from snapcache.verify.rules import Rules

_REASON = "an installer writes the time there"
_TIMED_FILES = Rules(ignore=[glob for installer in INSTALLERS for glob in installer.timed_files])

TIME_RULES = [Rule(pattern, "<time>", _REASON) for each in INSTALLERS for pattern in each.times]


def excuse_timed_file(path: bytes, kind: str) -> Rule | None:
    """Only its bytes. It must still be there on both sides."""
    rule = _TIMED_FILES.ignoring(path) if kind == CONTENT else None
    return rule and rule._replace(reason=_REASON)
