"""Tells snapcache's own hits and misses from its requests.

Only the client knows whether a record holds, so this is an estimate. To look a task up, it lists
the key's records and reads some; on a hit it then reads the index of the one that holds. To
upload, it lists them again, may read their indexes, and puts its record.
"""

from __future__ import annotations

from snapcache.service.status.history import Figure
from snapcache.team import layout
from snapcache.team.batches import is_batch

_MAX_REMEMBERED = 1000


class OwnLookups:
    def __init__(self) -> None:
        # The folder of each record that a host has just read, by the host and the record's index.
        self._read: dict[tuple[str, str], str] = {}

    def counts(self, host: str, method: str, path: str) -> dict[Figure, int]:
        """For a request that succeeded. A listing is a miss until a later request takes it back."""
        key = path.removeprefix(f"/{layout.ROOT}/")
        if method == "GET" and key.startswith("list/"):
            folder = key.split("/", 2)[2]
            if not _is_of_a_task(folder):
                return {}
            for read in [r for r, its in self._read.items() if its == folder and r[0] == host]:
                del self._read[read]
            return {"misses": 1}
        if method == "GET" and (host, key) in self._read:
            del self._read[host, key]
            return {"hits": 1, "misses": -1}
        if not (name := layout.parse_entry_key(key)) or not _is_of_a_task(name.folder):
            return {}
        if method == "GET":
            self._read[host, name.index_key] = name.folder
            if len(self._read) > _MAX_REMEMBERED:
                del self._read[next(iter(self._read))]
        return {"misses": -1} if method == "PUT" else {}


def _is_of_a_task(folder: str) -> bool:
    """Whether it holds one key's records. Batches of subtasks are asked for after every miss."""
    is_of_a_key = folder.startswith(layout.RECORDS) and folder.count("/") == 2
    return is_of_a_key and not is_batch(layout.EntryName(folder, "", ""))
