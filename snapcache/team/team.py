"""One remote, and this machine's side of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from snapcache.places import Places
from snapcache.team.catalogue import Catalogue
from snapcache.team.memos import Memos


class Team(NamedTuple):
    catalogue: Catalogue
    memos: Memos
    places: Places
    # The caller's, whole: its secrets must not be uploaded.
    environment: Mapping[bytes, bytes]
