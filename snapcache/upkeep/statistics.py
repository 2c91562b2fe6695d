"""`stats`: what the cache has done, and what it holds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from snapcache.forks.snapshots.catalog import SNAPSHOTS
from snapcache.places import Places
from snapcache.records.key import RECORDS
from snapcache.records.outcome import HIT, MISS
from snapcache.records.record import WRITES
from snapcache.records.storage import load_record, record_digest
from snapcache.upkeep import sizes
from snapcache.upkeep.limits import has_store, size_on_disk
from snapcache_store.digest import Digest
from snapcache_store.errors import DamagedError
from snapcache_store.inventory import Inventory
from snapcache_store.refs import Ref
from snapcache_store.store import Store
from snapcache_store.trees import measure_tree


@dataclass
class Runs:
    """Reasons are counted by their codes."""

    since: float | None = None
    hits: int = 0
    misses: int = 0
    uncached: int = 0
    miss_reasons: dict[str, int] = field(default_factory=dict)
    uncached_reasons: dict[str, int] = field(default_factory=dict)
    saved_seconds: float = 0.0


@dataclass
class Holdings:
    records: int = 0
    snapshots: int = 0
    layers: int = 0
    compiled_modules: int = 0
    # On disk. The cache's size includes its layers and compiled wasm.
    cache_bytes: int = 0
    layer_bytes: int = 0
    compiled_bytes: int = 0
    data_bytes: int = 0
    # What the records and snapshots would take if each had its own plain files.
    content_bytes: int = 0
    saved_by_sharing_bytes: int = 0
    saved_by_compression_bytes: int = 0


def count_runs(journal: Iterable[Mapping[str, Any]]) -> Runs:
    runs = Runs()
    missed: Counter[str] = Counter()
    uncached: Counter[str] = Counter()
    for run in journal:
        runs.since = min(run["time"], runs.since or run["time"])
        # The journal has no checksums.
        runs.saved_seconds += run["saved"] if abs(run["saved"]) < 1e9 else 0.0
        if run["outcome"] == HIT:
            runs.hits += 1
        else:
            (missed if run["outcome"] == MISS else uncached)[run["reason"] or "other"] += 1
    runs.misses, runs.miss_reasons = missed.total(), dict(missed.most_common())
    runs.uncached, runs.uncached_reasons = uncached.total(), dict(uncached.most_common())
    return runs


def measure_holdings(places: Places) -> Holdings:
    layers, modules = sizes.layers(places), sizes.compiled_modules(places)
    holdings = Holdings(
        layers=len(layers),
        compiled_modules=len(modules),
        layer_bytes=sum(layer.size for layer in layers),
        compiled_bytes=sum(module.size for module in modules),
    )
    holdings.cache_bytes = holdings.layer_bytes + holdings.compiled_bytes
    if has_store(places.cache):
        with places.open_cache() as store:
            _add_content(holdings, store)
            holdings.cache_bytes += size_on_disk(store)
    if has_store(places.data):
        with places.open_data() as store:
            _add_content(holdings, store)
            holdings.data_bytes = size_on_disk(store) + sizes.disk_usage(places.named_forks)
    return holdings


def _add_content(holdings: Holdings, store: Store) -> None:
    refs = dict(store.refs.scan())
    inventory = Inventory(store)
    distinct: set[Digest] = set()
    content = 0
    for name, ref in refs.items():
        holdings.records += name.startswith(RECORDS)
        holdings.snapshots += name.startswith(SNAPSHOTS)
        if ref and (digests := inventory.closure_of(ref)):
            with suppress(DamagedError):
                content += _content_size(store, name, ref)
                distinct.update(digests)
    described = {digest: inventory.describe(digest) for digest in distinct}
    sizes = {digest: size for digest, (size, chunks) in described.items() if not chunks}
    holdings.content_bytes += content
    holdings.saved_by_sharing_bytes += max(content - sum(sizes.values()), 0)
    holdings.saved_by_compression_bytes += sum(
        max(size - inventory.costs[digest], 0) for digest, size in sizes.items()
    )


def _content_size(store: Store, name: bytes, ref: Ref) -> int:
    size = sum(measure_tree(store.blobs, tree).size for tree in ref.trees)
    if name.startswith(RECORDS):
        record = load_record(store, name)
        size += store.blobs.describe(record_digest(name))[0] + record.log_size
        size += sum(change.size for change in record.changes if change.action in WRITES)
    return size
