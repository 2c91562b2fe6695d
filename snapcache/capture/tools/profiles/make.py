"""make, and the variables in which it passes on its job slots and its terminal."""

from __future__ import annotations

from collections.abc import Sequence

from snapcache.capture.tools.profile import ALWAYS, Profile

JOB_VARIABLES = (b"MAKEFLAGS", b"MFLAGS", b"GNUMAKEFLAGS", b"CARGO_MAKEFLAGS")
TERMINAL_VARIABLES = (b"MAKE_TERMOUT", b"MAKE_TERMERR")


def _find_targets(text: bytes, names: Sequence[bytes]) -> set[bytes]:
    from snapcache.capture.tools.makefiles import possible_targets

    return possible_targets(text, names)


PROFILES = (Profile("make gmake", builds=ALWAYS, find_targets=_find_targets, is_no_subtask=ALWAYS),)
