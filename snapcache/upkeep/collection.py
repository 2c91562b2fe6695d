"""`gc`: brings the cache within its limits, and frees what nothing names in either store."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from snapcache.backends.unwritten import remove_abandoned_homes
from snapcache.engine.journal import recent_runs
from snapcache.forks.setup import layer_list
from snapcache.places import Places
from snapcache.records.key import RECORDS
from snapcache.team.shared import memo_name
from snapcache.upkeep import leftovers, sizes
from snapcache.upkeep.accounting import unrecorded_forks
from snapcache.upkeep.eviction import Candidate, Choice, choose
from snapcache.upkeep.limits import (
    OVERHEAD,
    Limits,
    has_store,
    is_over_size,
    note_collection,
    open_upkeep_lock,
    size_on_disk,
)
from snapcache_store import locks
from snapcache_store.database import FILE_NAME
from snapcache_store.digest import DIGEST_SIZE, Digest
from snapcache_store.errors import DamagedDatabaseError, FullDiskError, StoreError, is_full_disk
from snapcache_store.files import make_folders, remove_tree
from snapcache_store.inventory import Inventory, row_cost
from snapcache_store.recovery import empty_cache, has_cache
from snapcache_store.refs import Ref
from snapcache_store.store import Store, check_format, version_folder
from snapcache_store.sweeping import remove_strays, sweep, useful_stats

_PATIENCE_SECONDS = 120.0
# An automatic collection leaves this share free, so that the next miss does not start another.
# It also copies a database only to win this share of it.
_SLACK = 0.1
_STAT_CACHE_SHARE = 0.1
_DURABLE_STAT_CACHE = 256 << 20


@dataclass
class Collected:
    """In a dry run, `size` and `freed` are estimates."""

    records: int = 0
    layers: int = 0
    modules: int = 0
    leftovers: int = 0
    freed: int = 0
    size: int = 0
    warnings: list[str] = field(default_factory=list)


class Collector:
    def __init__(
        self, places: Places, limits: Limits, *, dry_run: bool = False, automatic: bool = False
    ) -> None:
        self._places = places
        self._limits = limits
        self._dry_run = dry_run
        self._automatic = automatic
        self._result = Collected()
        self._cache_database = version_folder(places.cache) + b"/" + FILE_NAME

    def collect(self, temporary_folders: Iterable[bytes]) -> Collected:
        """Runs may have put their scratch folders in `temporary_folders` too."""
        check_format(self._places.cache)
        with _as_only_collector(self._places):
            self._clear(leftovers.scratch_folders([self._places.scratch, *temporary_folders]))
            if not self._dry_run:
                remove_abandoned_homes(self._places.named_forks)
            partials = leftovers.partials(self._places)
            try:
                self._collect_cache()
            except (StoreError, OSError) as error:
                # The room to be won may all be in the other store.
                if not is_full_disk(error):
                    raise
            # A layer is unpacked from an open store, and we have now been alone in both.
            if self._collect_data():
                self._clear(partials)
        return self._result

    def _clear(self, paths: Iterable[bytes]) -> None:
        sizes = leftovers.remove_abandoned(paths, dry_run=self._dry_run)
        self._result.leftovers += len(sizes)
        self._result.freed += sum(sizes)

    def _open(self, root: bytes, *, durable: bool) -> Store:
        return Store(root, durable=durable, exclusive=not self._dry_run, patience=_PATIENCE_SECONDS)

    def _collect_cache(self) -> None:
        try:
            has_cache(self._places.cache)  # so that known damage is reported
            self._evict()
        except (DamagedDatabaseError, FullDiskError) as error:
            if self._dry_run or not os.path.exists(self._cache_database):
                raise
            is_full = isinstance(error, FullDiskError)
            cause = "its disk had no room to compact it" if is_full else "its database was damaged"
            self._result.warnings.append(f"the cache has been emptied, because {cause}")
            before = sizes.disk_usage(self._places.cache)
            empty_cache(self._places.cache)
            self._places.open_cache().close()
            self._result.freed += max(before - sizes.disk_usage(self._places.cache), 0)
            self._evict()

    def _evict(self) -> None:
        layers = sizes.layers(self._places, keep_sizes=not self._dry_run)
        modules = sizes.compiled_modules(self._places)
        evicted: set[bytes] = set()
        try:
            with self._open(self._places.cache, durable=False) as store:
                inventory, refs = Inventory(store), dict(store.refs.scan())
                stats = useful_stats(store, int(self._limits.size * _STAT_CACHE_SHARE))
                is_over = is_over_size(self._places, store, self._limits)
                candidates = [*self._stored(store, inventory, refs), *_unpacked(layers, modules)]
                choice = self._choose(candidates, sum(stats.values()), is_over)
                evicted.update(choice.evicted)
                self._result.records += sum(name.startswith(RECORDS) for name in evicted)
                kept = sum(item.size for item in layers + modules if item.path in choice.kept)
                self._result.size = self._apply(
                    store, inventory, choice, stats, choice.size - kept, must_shrink=is_over
                )
                if not self._dry_run:
                    with suppress(FullDiskError):
                        note_collection(store)
        finally:
            # With the store closed: removing a large layer is slow, and builds would wait.
            self._result.layers += self._remove(layers, evicted, are_layers=True)
            self._result.modules += self._remove(modules, evicted, are_layers=False)
        for layer in () if self._dry_run else layers:
            if not layer_list.is_as_listed(layer.path, whole=True):
                layer_list.distrust(layer.path)

    def _choose(self, candidates: list[Candidate], reserved: int, is_over: bool) -> Choice:
        return choose(
            candidates,
            limit=self._limits.size - OVERHEAD - reserved,
            slack=int(self._limits.size * _SLACK) if self._automatic and is_over else 0,
            used_after=time.time() - self._limits.age,
        )

    def _stored(
        self, store: Store, inventory: Inventory, refs: Mapping[bytes, Ref | None]
    ) -> Iterator[Candidate]:
        uses = {name: stamp / 1e9 for name, stamp in store.refs.last_uses()}
        # A hit marks its record only now and then. The journal knows the exact order.
        for run in recent_runs(self._places):
            if run["record"] in uses:
                uses[run["record"]] = max(uses[run["record"]], run["time"])
        records = (name for name in refs if name.startswith(RECORDS))
        memos = {name: memo for name in records if (memo := memo_name(name)) in refs}
        for name in (uses.keys() | refs.keys()) - set(memos.values()):
            companions = (memos[name],) if name in memos else ()
            parts = partial(_parts_of, inventory, name, refs.get(name), companions)
            yield Candidate(name, uses.get(name, 0.0), parts, companions=companions)

    def _remove(self, items: list[sizes.Item], evicted: set[bytes], *, are_layers: bool) -> int:
        count = 0
        for item in items:
            is_gone = item.path in evicted
            if is_gone and not self._dry_run:
                if are_layers:
                    is_gone = leftovers.remove_layer(item.path)
                else:
                    remove_tree(item.path)
            count += is_gone
            self._result.freed += item.size if is_gone else 0
            self._result.size += 0 if is_gone else item.size
        return count

    def _collect_data(self) -> bool:
        """Evicts nothing. False if the store could not be had."""
        if not has_store(self._places.data):
            return True
        try:
            with self._open(self._places.data, durable=True) as store:
                store.database.audit()
                inventory = Inventory(store)
                candidates = [
                    Candidate(name, 0.0, partial(_parts_of, inventory, name, ref), in_use=True)
                    for name, ref in store.refs.scan()
                ]
                choice = choose(candidates, limit=0, slack=0, used_after=0.0)
                if store.refs.names() != choice.kept or unrecorded_forks(self._places, store):
                    # What a damaged ref or tree named is unknown, and may yet be wanted.
                    raise StoreError("some are damaged or missing; run `snapcache fsck`")
                stats = useful_stats(store, _DURABLE_STAT_CACHE)
                self._apply(store, inventory, choice, stats, choice.size, must_shrink=False)
                if not self._dry_run:
                    with suppress(FullDiskError):
                        store.refs.settle()
        except FullDiskError:
            self._result.warnings.append(
                "the disk is too full to free all that removed snapshots held; free 1 MiB on it, "
                "and run this again"
            )
        except StoreError as error:
            self._result.warnings.append(f"named snapshots were left as they are: {error}")
            return False
        return True

    def _apply(
        self,
        store: Store,
        inventory: Inventory,
        choice: Choice,
        stats: Mapping[bytes, int],
        kept_size: int,
        *,
        must_shrink: bool,
    ) -> int:
        """Returns the store's size afterwards. Only a rewrite shrinks it, if that is worthwhile."""
        before = size_on_disk(store)
        after = min(kept_size + sum(stats.values()) + OVERHEAD // 2, before)
        unnamed = sum(cost for blob, cost in inventory.costs.items() if blob not in choice.parts)
        gain = max(before - after, unnamed)
        self._result.leftovers += len(inventory.strays)
        if not self._dry_run:
            remove_strays(store, inventory)
            if must_shrink or gain > (before * _SLACK if self._automatic else 0):
                digests = cast("set[Digest]", choice.parts)
                sweep(store, inventory, names=choice.kept, digests=digests, stats=stats)
            else:
                store.refs.delete(name for name in choice.evicted if name[:1] != b"/")
            after = size_on_disk(store)
        self._result.freed += max(before - after, 0)
        return after


@contextmanager
def _as_only_collector(places: Places) -> Iterator[None]:
    """A full disk may have no room for the lock. Each store has its own, too."""
    try:
        make_folders(version_folder(places.cache), sync=False)
        lock = open_upkeep_lock(places)
    except OSError as error:
        if not is_full_disk(error):
            raise
        lock = None
    try:
        if lock is not None:
            locks.acquire(lock, exclusive=True, patience=_PATIENCE_SECONDS)
        yield
    finally:
        if lock is not None:
            os.close(lock)


def _unpacked(layers: list[sizes.Item], modules: list[sizes.Item]) -> Iterator[Candidate]:
    """They are named by their absolute paths, which no ref's name resembles."""
    for item in layers + modules:
        parts = {item.path: item.size}.copy
        yield Candidate(item.path, item.last_use, parts, leftovers.is_in_use(item.path))


def _parts_of(
    inventory: Inventory, name: bytes, ref: Ref | None, companions: Iterable[bytes] = ()
) -> dict[bytes, int] | None:
    digests = inventory.closure_of(ref)
    if ref is None or digests is None:
        return None
    own_cost = _cost_of(name, ref) + sum(_cost_of(other, Ref()) for other in companions)
    return {name: own_cost, **{digest: inventory.costs[digest] for digest in digests}}


def _cost_of(name: bytes, ref: Ref) -> int:
    """A ref has two rows: itself behind a checksum, and its last use."""
    return row_cost(len(name), DIGEST_SIZE + len(ref.encode())) + row_cost(len(name), 8)
