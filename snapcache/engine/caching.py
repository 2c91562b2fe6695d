"""A cached run, in two steps: a hit needs only the first, and loads little."""

from __future__ import annotations

from snapcache.engine.command.key import key_of
from snapcache.errors import UnavailableError
from snapcache.records.lookup import Miss
from snapcache.records.replay.hit import try_replay
from snapcache_store.errors import StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.reasons import Reason
    from snapcache.records.key import Key
    from snapcache.records.outcome import Outcome
    from snapcache.records.task import Task


def replay_if_recorded(task: Task, key: Key) -> Outcome | Miss:
    try:
        with task.places.open_cache() as store:
            return Miss() if task.options.refresh else try_replay(task, key, store)
    except (StoreError, OSError) as error:
        miss = Miss()
        miss.unusable = str(error)
        return miss


def run_after_miss(task: Task, key: Key, miss: Miss) -> Outcome:
    """Where no overlay can be mounted, a copy stands in, with a key of its own."""
    try:
        return _run_in_backend(task, key, miss)
    except UnavailableError as error:
        if task.options.backend != "overlay":
            raise
        warning = f"{error}; it runs in a copy instead, at another path"
    task.options.backend = "copy"
    result = replay_if_recorded(task, key := key_of(task))
    outcome = _run_in_backend(task, key, result) if isinstance(result, Miss) else result
    outcome.warning = outcome.warning or warning
    return outcome


def _run_in_backend(task: Task, key: Key, miss: Miss) -> Outcome:
    from snapcache.engine.command.recording import run_and_record, run_uncached
    from snapcache.reasons import Reason

    try:
        if miss.unusable:
            raise StoreError(miss.unusable)
        reason, detail, untraced = _prepare(task, key, miss)
    except (StoreError, OSError) as error:
        outcome = run_uncached(task, Reason.CACHE_UNUSABLE, str(error))
        outcome.warning = Reason.CACHE_UNUSABLE.sentence(str(error))
        return outcome
    outcome = run_and_record(task, key, reason, detail, untraced)
    if outcome.reason in (Reason.CACHE_UNUSABLE, Reason.UNTRACEABLE):
        outcome.warning = outcome.warning or outcome.sentence
    elif reason is Reason.RECORD_DAMAGED:
        outcome.warning = reason.sentence(detail)
    return outcome


def _prepare(task: Task, key: Key, miss: Miss) -> tuple[Reason, str, str]:
    """Why it missed, while the disk still shows that; and why it can't be traced, if so."""
    from snapcache.capture.declared import declared_outputs
    from snapcache.capture.untraced import mark_name, untraceable_cause
    from snapcache.reasons import Reason
    from snapcache.records.disk import Disk
    from snapcache.records.explanations import explain_miss
    from snapcache.records.lookup import find_match

    declared_outputs(task)  # refuses a bad one before anything runs
    with task.places.open_cache() as store:
        disk = Disk(task.workspace, store.stat_cache)
        if not task.options.refresh:
            return *explain_miss(store, key, disk, miss), untraceable_cause(store, key)
        # What the user distrusts must not come back, even if this run can't be stored.
        while not isinstance(stale := find_match(store, key, disk, task.environment), Miss):
            store.refs.delete([stale.name])
        store.refs.delete([mark_name(key.command_prefix)])
        return Reason.REFRESH, "", ""
