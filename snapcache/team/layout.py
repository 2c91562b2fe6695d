"""The names of a remote's objects.

No object ever changes. An entry's name begins with a stamp that counts down, so that a
store which lists by name gives the newest first, and a listing can stop early.
"""

from __future__ import annotations

import re
import time
from typing import NamedTuple

from snapcache_store.digest import digest_bytes

ROOT = "snapcache-v1"
RECORDS, SNAPSHOTS, INDEXES, PACKS = "records", "snapshots", "indexes", "packs"
MAX_LISTED = 10_000

_LAST_STAMP = 16**12 - 1
_ID = "[0-9a-f]{12}-[0-9a-f]{64}"
_RECORD = re.compile(
    rf"{RECORDS}/(?P<group>[0-9a-f]{{32}}/[0-9a-f]{{64}})/(?P<id>{_ID})"
    r"-(?P<paths>[0-9a-f]{16})-(?P<contents>[0-9a-f]{16})"
)
_SNAPSHOT = re.compile(rf"{SNAPSHOTS}/(?P<group>[0-9a-f]{{32}})/(?P<id>{_ID})")
_OTHER = re.compile(rf"{INDEXES}/{_ID}|{PACKS}/[0-9a-f]{{64}}")
_FOLDER = re.compile(rf"({RECORDS}|{SNAPSHOTS}|{INDEXES})(/[0-9a-f]{{32,64}}){{0,2}}")


class EntryName(NamedTuple):
    """`paths` and `contents` are a record's fingerprint, and empty for a named snapshot."""

    folder: str
    stamp: str
    digest: str
    paths: str = ""
    contents: str = ""

    @property
    def key(self) -> str:
        return f"{self.folder}/{'-'.join(filter(None, self[1:]))}"

    @property
    def index_key(self) -> str:
        return f"{INDEXES}/{self.stamp}-{self.digest}"

    @property
    def record_name(self) -> bytes:
        return f"record/{self.folder.partition('/')[2]}/{self.digest}".encode()


def parse_entry_key(key: str) -> EntryName | None:
    if match := _RECORD.fullmatch(key):
        stamp, digest = match["id"].split("-")
        return EntryName(f"{RECORDS}/{match['group']}", stamp, digest, *match.group(3, 4))
    if match := _SNAPSHOT.fullmatch(key):
        return EntryName(f"{SNAPSHOTS}/{match['group']}", *match["id"].split("-"))
    return None


def is_key(key: str) -> bool:
    return bool(_OTHER.fullmatch(key) or parse_entry_key(key))


def is_folder(prefix: str) -> bool:
    return bool(_FOLDER.fullmatch(prefix))


def records_folder(ref_prefix: bytes) -> str:
    """For `record/`, `record/COMMAND/` or `record/COMMAND/KEY/`."""
    return RECORDS + ref_prefix.decode().removeprefix("record").rstrip("/")


def snapshot_folder(ref_name: bytes) -> str:
    return f"{SNAPSHOTS}/{digest_bytes(ref_name).hex()[:32]}"


def pack_key(digest: bytes) -> str:
    return f"{PACKS}/{digest.hex()}"


def new_stamp(newest: EntryName | None) -> str:
    """It sorts before `newest` even if this machine's clock is behind that writer's."""
    stamp = _LAST_STAMP - time.time_ns() // 10**6
    return f"{max(min(stamp, int(newest.stamp, 16) - 1), 0) if newest else stamp:012x}"


def time_in(key: str) -> float:
    """When an entry or an index was written, by its writer's clock."""
    return (_LAST_STAMP - int(key.rpartition("/")[2][:12], 16)) / 1000
