"""The pipeline's second half: says why a task missed, runs it, and saves its record."""

from __future__ import annotations

from snapcache.engine.secrets.judging import verdict_on
from snapcache.engine.untraceable import forget_untraceable, remember_untraceable, untraceable_cause
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.disk import Disk
from snapcache.records.explanations import explain_miss
from snapcache.records.lookup import Miss
from snapcache.records.outcome import MISS, UNCACHED, Outcome
from snapcache.records.storage import drop_record, save_record
from snapcache_store.errors import StoreError, is_full_disk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.engine.kind import Kind, Run

_RECURRING = (Reason.KEY_DIFFERS, Reason.INPUT_CHANGED)


def run_uncached(kind: Kind, reason: Reason, detail: str = "") -> Outcome:
    return _run(kind, Outcome(UNCACHED, kind.backend, reason, detail), "")


def run_and_record(kind: Kind, miss: Miss) -> Outcome:
    try:
        if miss.unusable:
            raise StoreError(miss.unusable)
        outcome, untraceable = _explain(kind, miss)
    except (StoreError, OSError) as error:
        outcome = run_uncached(kind, Reason.CACHE_UNUSABLE, str(error))
        outcome.warning = Reason.CACHE_UNUSABLE.sentence(str(error))
        return outcome
    reason, detail = outcome.reason, outcome.detail
    _run(kind, outcome, untraceable)
    _tidy(kind, outcome)
    if outcome.reason in (Reason.CACHE_UNUSABLE, Reason.UNTRACEABLE):
        outcome.warning = outcome.warning or outcome.sentence
    elif reason is Reason.RECORD_DAMAGED:
        outcome.warning = reason.sentence(detail)
    return outcome


def _explain(kind: Kind, miss: Miss) -> tuple[Outcome, str]:
    """Why it missed, while the disk still shows that; and why it can't be traced, if so."""
    with kind.task.places.open_cache() as store:
        disk = Disk(kind.task.workspace, store.stat_cache)
        if not kind.task.options.refresh:
            key = next(iter(kind.keys())) if kind.is_advised else kind.key
            outcome = Outcome(MISS, kind.backend, *explain_miss(store, key, disk, miss))
            is_edit = miss.failure and not miss.variable and not miss.is_failure_no_edit
            if kind.is_advised and outcome.reason in _RECURRING and not is_edit:
                from snapcache.records.advice import advice_for

                outcome.advice = advice_for(store, kind.task, key, disk, miss)
            return outcome, untraceable_cause(store, kind.key)
        # What the user distrusts must not come back, even if this run can't be stored.
        while not isinstance(stale := kind.look_up(store, disk), Miss):
            store.refs.delete([stale.name])
        forget_untraceable(store, [kind.key.command_prefix])
        return Outcome(MISS, kind.backend, Reason.REFRESH), ""


def _run(kind: Kind, outcome: Outcome, untraceable: str) -> Outcome:
    run = kind.new_run(outcome)
    try:
        try:
            run.execute(untraceable)
        except UncacheableError as error:
            outcome.mark_uncached(error.reason, error.detail)
        try:
            if outcome.kind == MISS:
                _save(kind, run)
        finally:
            run.deliver()
    finally:
        run.close()
    return outcome


def _save(kind: Kind, run: Run) -> None:
    try:
        with kind.task.places.open_cache() as store:
            record = run.capture(store)
            subtasks = (subtask.record_name for subtask in run.outcome.subtasks)
            verdict = verdict_on(store, kind.task, record, subtasks)
            run.outcome.record_name = save_record(store, kind.key, record, verdict)
    except UncacheableError as error:
        run.outcome.mark_uncached(error.reason, error.detail)
    except (StoreError, OSError, RecursionError) as error:
        cause = "its disk is full" if is_full_disk(error) else str(error)
        run.outcome.mark_uncached(Reason.CACHE_UNUSABLE, cause)


def _tidy(kind: Kind, outcome: Outcome) -> None:
    """Withdraw a record that its delivery has put in doubt, or note that tracing broke the run."""
    is_withdrawn = outcome.record_name and outcome.kind == UNCACHED
    if not is_withdrawn and outcome.reason is not Reason.UNTRACEABLE:
        return
    try:
        with kind.task.places.open_cache() as store:
            if is_withdrawn:
                drop_record(store, outcome.record_name)
            else:
                remember_untraceable(store, kind.key, outcome.detail)
    except StoreError as error:
        outcome.warning = Reason.CACHE_UNUSABLE.sentence(str(error))
    outcome.record_name = b""
