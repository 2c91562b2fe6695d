"""A wasm task as the pipeline sees it. A hit does not load wasmtime."""

from __future__ import annotations

from snapcache.engine.events import Events
from snapcache.engine.kind import Kind
from snapcache.engine.wasm.changes import fit_changes
from snapcache.engine.wasm.mtimes import mtimes_of
from snapcache.engine.wasm.task import STDIN_PART, Usage, keys_to_try
from snapcache.records.lookup import Miss, find_match
from snapcache.records.replay.hit import replay
from snapcache.records.replay.restoration import NotReplayableError
from snapcache_store.files import write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from snapcache.engine.kind import Run
    from snapcache.engine.wasm.task import WasmTask
    from snapcache.records.disk import Disk
    from snapcache.records.key import Key
    from snapcache.records.lookup import Match
    from snapcache.records.outcome import Outcome
    from snapcache_store.store import Store


class WasmKind(Kind):
    """It has two keys, with stdin and without. `key` is the one that last mattered."""

    def __init__(self, wasm: WasmTask, events: Events | None = None) -> None:
        super().__init__(wasm.at_root())
        self.wasm = wasm
        self.usage = Usage()
        self._events = events or Events()

    def make_key(self) -> Key:
        return next(keys_to_try(self.wasm))

    def keys(self) -> Iterable[Key]:
        return keys_to_try(self.wasm)

    def look_up(self, store: Store, disk: Disk) -> Match | Miss:
        keys = keys_to_try(self.wasm, store.stat_cache)
        self._key = next(keys)
        found = find_match(store, self._key, disk, {})
        if not isinstance(found, Miss) or (key_with_stdin := next(keys, None)) is None:
            return found
        with_stdin = find_match(store, key_with_stdin, disk, {})
        if isinstance(with_stdin, Miss) and not (with_stdin.failure or with_stdin.damage):
            from snapcache.records.explanations import nearest_key

            nearest = nearest_key(store, key_with_stdin)
            if found.failure or not nearest or STDIN_PART not in nearest[1].parts:
                return found
        self._key = key_with_stdin
        return with_stdin

    def replay(self, match: Match, store: Store, disk: Disk) -> Outcome | Miss:
        record = match.record
        try:
            mtimes = mtimes_of(record)
            record.changes = fit_changes(self.wasm, record.changes, mtimes, disk)
        except NotReplayableError as error:
            return Miss(obstacle=str(error))
        record.outputs = ()  # It would remove files that no guest was given.
        self.usage.fuel_used = record.details.get("fuel_used", 0)
        self.usage.peak_memory = record.details.get("peak_memory", 0)
        if not record.changes:
            return replay(self.wasm, match, store, disk, write_all)
        from snapcache.engine.wasm.delivery import Delivery

        delivery = Delivery(self.wasm, self._events, mtimes)
        return replay(self.wasm, match, store, disk, write_all, delivery.place)

    def new_run(self, outcome: Outcome) -> Run:
        from snapcache.engine.wasm.run import WasmRun

        return WasmRun(self.wasm, outcome, self.usage, self._events, self._take_key)

    def _take_key(self, key: Key) -> None:
        self._key = key
