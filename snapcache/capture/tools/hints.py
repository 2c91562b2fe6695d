"""Likely causes of an uncacheable run, for the tools whose habits we know."""

from __future__ import annotations

from collections.abc import Sequence


def network_hint(argv: Sequence[bytes]) -> str:
    """Goes on from the address that was reached. Empty if there is nothing to add."""
    if b"npm" in b" ".join(argv):
        return ", perhaps for npm's update check (`npm config set update-notifier false`)"
    return ""
