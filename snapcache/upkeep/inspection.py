"""`fsck`: finds damage in both stores and in the layers."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from snapcache.places import Places
from snapcache.records.key import RECORDS
from snapcache.records.storage import record_id
from snapcache.upkeep import sizes
from snapcache.upkeep.accounting import unrecorded_forks
from snapcache.upkeep.layer_check import has_tree_of, layer_fault
from snapcache.upkeep.limits import has_store
from snapcache_store.checking import Findings, check_store
from snapcache_store.errors import DamagedDatabaseError
from snapcache_store.folders import Progress
from snapcache_store.recovery import has_cache
from snapcache_store.store import Store

CACHE, DATA = "cache", "data"


class Problem(NamedTuple):
    store: str
    # database, blob, record, snapshot, fork, layer, or ref for the cache's own memos
    kind: str
    name: str
    detail: str


@dataclass
class Inspection:
    blobs: int = 0
    refs: int = 0
    layers: int = 0
    problems: list[Problem] = field(default_factory=list)
    # By store, for those that could be opened.
    findings: dict[str, Findings] = field(default_factory=dict)


def inspect(places: Places, progress: Progress) -> Inspection:
    """Changes nothing, and is safe beside running builds."""
    inspection = Inspection()
    unchecked = [layer.path for layer in sizes.layers(places, keep_sizes=False)]
    for which in (CACHE, DATA):
        try:
            if not (has_cache(places.cache) if which == CACHE else has_store(places.data)):
                continue
            with open_store(places, which) as store:
                findings = inspection.findings[which] = check_store(store, progress)
                if which == DATA:
                    findings.lost_refs += unrecorded_forks(places, store)
                inspection.blobs += findings.blobs
                inspection.refs += findings.refs
                inspection.problems += _problems_in(which, findings)
                for path in [path for path in unchecked if has_tree_of(store, path)]:
                    unchecked.remove(path)
                    inspection.layers += 1
                    if fault := layer_fault(store, path, progress):
                        name = os.path.basename(path).decode()
                        inspection.problems.append(Problem(CACHE, "layer", name, fault))
        except DamagedDatabaseError as error:
            detail = str(error.__cause__ or error)
            inspection.problems.append(Problem(which, "database", which, detail))
    return inspection


def open_store(places: Places, which: str, *, exclusive: bool = False) -> Store:
    root = places.cache if which == CACHE else places.data
    return Store(root, durable=which == DATA, exclusive=exclusive)


def _problems_in(which: str, findings: Findings) -> Iterator[Problem]:
    for digest, fault in findings.bad_blobs.items():
        yield Problem(which, "blob", digest.hex(), fault)
    for names, detail in (
        (findings.bad_refs, "some of its content is damaged or missing"),
        (findings.lost_refs, "its ref is missing"),
        (findings.unlisted_refs, "it is missing from the list of refs"),
    ):
        for name in names:
            kind, _, rest = os.fsdecode(name).partition("/")
            if name.startswith(RECORDS):
                yield Problem(which, "record", record_id(name), detail)
            elif kind in ("snapshot", "fork"):
                yield Problem(which, kind, rest, detail)
            else:
                yield Problem(which, "ref", os.fsdecode(name), detail)
