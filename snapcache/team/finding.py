"""What `why` is told about a remote. Apart from `near_miss`, which loads obstore."""

from __future__ import annotations

from typing import NamedTuple


class RemoteFinding(NamedTuple):
    would_hit: bool
    # The nearest record's id; empty if the remote has none of this command.
    record: str
    sentence: str
    differences: list[str]
