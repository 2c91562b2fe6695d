"""The first equivalence: a replay equals a real run."""

from __future__ import annotations

from contextlib import ExitStack, suppress

from snapcache.engine.wasm.task import WasmTask
from snapcache.places import Places
from snapcache.records.disk import Disk
from snapcache.records.lookup import Match, Miss
from snapcache.records.outcome import MISS
from snapcache.records.storage import load_record
from snapcache.records.subtask_details import HAD_SUBTASKS
from snapcache.records.task import Task
from snapcache.verify import check as kinds
from snapcache.verify.check import CannotCompareError, Check
from snapcache.verify.comparing import Comparison
from snapcache.verify.excerpts import last_lines
from snapcache.verify.judging import judge
from snapcache.verify.result import Result
from snapcache.verify.rules import Rules
from snapcache.verify.stage import Stage
from snapcache.verify.subjects import Subject
from snapcache.verify.subtasks import check_subtasks
from snapcache.verify.wasm_subject import WasmSubject

# In the message for EXDEV of glibc, musl, Node and Go.
_CROSS_DEVICE = "ross-device link"


class _EvictedError(CannotCompareError):
    """The store is not held while a side runs, so `gc` may take the record at any time."""

    def __init__(self) -> None:
        super().__init__("its record was evicted at once; raise the `max-size` setting")


def verify_replay(task: Task, rules: Rules) -> Check:
    """Checks the record that `run` would replay, making one first if there is none."""
    check = _new_check(task)
    with Stage(task) as stage, check.attempted():
        subject = subject_of(task)
        with task.places.open_cache() as store:
            match = subject.chosen(store)
            if match is None and (match := next(iter(subject.matches(store)), None)):
                check.notes.append(
                    "its record was made with streams of other kinds than verify has here (a "
                    "terminal, a pipe), so both sides were given those"
                )
        if match is not None:
            with suppress(_EvictedError):
                _compare(check, stage, subject, match, rules)
                return check
            check.notes.clear()
        _compare(check, stage, subject, None, rules)
    return check


def verify_record(stage: Stage, subject: Subject, match: Match, rules: Rules) -> Check | None:
    """None if the record has been evicted since it was found."""
    check = _new_check(subject.task)
    with check.attempted():
        try:
            _compare(check, stage, subject, match, rules)
        except _EvictedError:
            return None
    return check


def subject_of(task: Task) -> Subject:
    return WasmSubject(task) if isinstance(task, WasmTask) else Subject(task)


def _new_check(task: Task) -> Check:
    return Check(kinds.REPLAY, task.argv, task.relative_folder, backend=task.options.backend)


def remove_record(check: Check, places: Places) -> None:
    with places.open_cache() as store:
        store.refs.delete([check.record])
    check.removed = True


def _compare(
    check: Check, stage: Stage, subject: Subject, match: Match | None, rules: Rules
) -> None:
    # A record made at another path, from rewritten files, would be of no use to `run`.
    is_throwaway = match is None and bool(stage.obstacle)
    task = subject.placed(stage, stage.throwaway_places() if is_throwaway else subject.task.places)
    with ExitStack() as unproven:
        if match is None:
            match = _record(check, stage, subject, task)
            check.recorded = True
            unproven.callback(remove_record, check, task.places)
        check.record = match.name
        cached, serves_copy = _replay(stage, subject, task, match)
        streams = subject.streams(match.record)

        def run_really() -> Result:
            return stage.run(lambda: subject.run_really(task), streams)

        excuse = subject.excuse(task, match.record)
        comparison = Comparison(
            "the replay", stage.start, rules, more_rules=stage.rules, excuse=excuse
        )
        judge(check, comparison, cached, run_really, match.record.created)
        check.notes += stage.notes()
        if check.verdict == kinds.WRONG and _failed_across_mount(check):
            raise CannotCompareError(
                "the real run links or renames a file between the workspace and elsewhere, which "
                "fails on verify's copy; have it make its temporary files in the workspace"
            )
        if check.verdict == kinds.EQUAL and not is_throwaway:
            unproven.pop_all()
    if check.verdict == kinds.WRONG and not check.recorded:
        if not serves_copy:
            raise CannotCompareError(_why_inconclusive(stage))
        remove_record(check, task.places)
    if check.verdict != kinds.EQUAL and match.record.details.get(HAD_SUBTASKS):
        check_subtasks(check, stage, subject, task, streams)


def _record(check: Check, stage: Stage, subject: Subject, task: Task) -> Match:
    stage.reset()
    outcome, files = stage.call(lambda: subject.record(task), subject.streams(None))
    if outcome.kind != MISS:
        if any(subtask.record_name for subtask in outcome.subtasks):
            check_subtasks(check, stage, subject, task, subject.streams(None))
        reason = f"no record can be made: {outcome.error or outcome.sentence}"
        raise CannotCompareError(reason, last_lines(files.values()) if outcome.status else ())
    with task.places.open_cache() as store:
        if store.refs.get(outcome.record_name) is None:
            raise _EvictedError
        return Match(outcome.record_name, load_record(store, outcome.record_name))


def _replay(stage: Stage, subject: Subject, task: Task, match: Match) -> tuple[Result, bool]:
    """Also whether the record's observations hold for the copy, as they did for the workspace."""

    def replay() -> tuple[int, bool] | None:
        with task.places.open_cache() as store:
            if store.refs.get(match.name) is None:
                return None
            disk = Disk(task.workspace, store.stat_cache)
            holds = subject.holds(task, match, store, disk)
            outcome = subject.replay(task, match, store, disk)
        if isinstance(outcome, Miss):
            raise CannotCompareError(_why_not_replayed(outcome))
        return outcome.status, holds

    stage.reset()
    replayed, files = stage.call(replay, subject.streams(match.record))
    if replayed is None:
        raise _EvictedError
    status, holds = replayed
    return Result(stage.read(), status, files), holds


def _failed_across_mount(check: Check) -> bool:
    texts = [each.texts for each in check.differences if each.texts and not each.path]
    return any(_CROSS_DEVICE in real and _CROSS_DEVICE not in cached for real, cached in texts)


def _why_not_replayed(miss: Miss) -> str:
    if miss.damage:
        return f"its record was damaged ({miss.damage}) and has been dropped; run verify again"
    return f"its record can't be replayed here ({miss.obstacle}), so `run` would miss"


def _why_inconclusive(stage: Stage) -> str:
    if stage.obstacle:
        return (
            "the sides differ, but the record is bound to the workspace's path, which the copy "
            "could not take; run verify on a host that allows user namespaces"
        )
    return "the sides differ, but an input changed while verify ran; run it again"
