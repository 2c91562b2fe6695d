"""Keeps a command's subtasks shared while a lifecycle rule removes their older batches."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from snapcache.records.key import Key
from snapcache.team.catalogue import expiring
from snapcache.team.errors import ExpiredEntryError, RefusedEntryError
from snapcache.team.layout import EntryName, records_folder, time_in
from snapcache.team.lifecycle import is_young
from snapcache.team.team import Team
from snapcache.team.upload import Uploader


def fetch_each(
    team: Team,
    chosen: Sequence[EntryName],
    unseen: Sequence[EntryName],
    fetch: Callable[[EntryName], list[bytes]],
) -> list[bytes]:
    """Fetch the unseen among the chosen batches, which are listed newest first.

    One that is broken keeps no other back. It is reported last, unless it has only expired,
    or a newer one replaces it.
    """
    fetched, refusals = [], {}
    for name in reversed(unseen):
        try:
            with expiring(name):
                fetched += fetch(name)
        except RefusedEntryError as refusal:
            refusals[name] = refusal
    newest = {name.paths: name for name in reversed(chosen)}.values()
    for name in newest:
        is_there = name not in refusals and is_young(time_in(name.key), time.time())
        team.memos.note_batch(_line(name.folder, name.paths), is_there=is_there)
    for name in newest:
        if name in refusals and not isinstance(refusals[name], ExpiredEntryError):
            raise refusals[name]
    return fetched


def is_batch_due(team: Team, key: Key, paths: str, *, by_hand: bool) -> bool:
    """Whether members that were all shared once must go again: their batch is old or broken.

    After a run, what the lookup before it saw spares the requests.
    """
    folder = records_folder(key.prefix)
    if not by_hand and team.memos.has_batch(_line(folder, paths)):
        return False
    newest = next((name for name in team.catalogue.names(folder) if name.paths == paths), None)
    return newest is None or not Uploader(team.catalogue, team.memos).will_last(newest)


def _line(folder: str, paths: str) -> str:
    return f"{folder.rpartition('/')[2]}/{paths}"
