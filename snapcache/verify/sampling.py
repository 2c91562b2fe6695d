"""`verify-rate`: checks a hit with a real run before it is replayed."""

from __future__ import annotations

from snapcache.engine.kind import Kind
from snapcache.engine.wasm.kind import WasmKind
from snapcache.errors import SnapcacheError
from snapcache.forks.setup.kind import StepKind
from snapcache.records.lookup import Match
from snapcache.settings.context import Context
from snapcache.settings.sources import Settings
from snapcache.verify.check import EQUAL, NOT_COMPARED, CannotCompareError, Check, describe_error
from snapcache.verify.fork_warm import verify_fork
from snapcache.verify.replay import remove_record, verify_record
from snapcache.verify.report import conclusion, sentence
from snapcache.verify.rules import Rules
from snapcache.verify.signals import rules_from, tidy_on_signals
from snapcache.verify.stage import Stage
from snapcache.verify.subjects import Subject
from snapcache.verify.wasm_subject import WasmSubject
from snapcache_store.errors import StoreError


def check_before_replay(context: Context, kind: Kind, match: Match) -> tuple[bool, str]:
    """Whether the record still stands, and any warning. One that differs is removed."""
    try:
        with tidy_on_signals():
            check = _check(kind, match, rules_from(Settings(context)))
        if check is None or check.verdict == EQUAL:
            return True, ""
        if check.verdict == NOT_COMPARED:
            raise CannotCompareError(check.reason)
        check.record = match.name
        remove_record(check, kind.task.places)
    except (SnapcacheError, StoreError, OSError) as error:
        return True, f"this hit could not be verified: {describe_error(error)}"
    first = min(check.differences, key=lambda difference: difference.is_noise)
    culprits = [note for note in check.notes if note.startswith("the subtask ")][:1]
    return False, "; ".join(
        [f"verify found that {conclusion(check)} ({sentence(first)})", *culprits]
    )


def _check(kind: Kind, match: Match, rules: Rules) -> Check | None:
    if isinstance(kind, StepKind):
        return _check_step(kind, rules)
    subject = WasmSubject(kind.wasm) if isinstance(kind, WasmKind) else Subject(kind.task, kind.key)
    with Stage(subject.task) as stage:
        return verify_record(stage, subject, match, rules)


def _check_step(kind: StepKind, rules: Rules) -> Check:
    """A fork of the steps so far, against a cold install of them."""
    setup = kind.setup
    if setup.recipe.snapshot:
        raise CannotCompareError("a setup on a named snapshot has no cold install to compare with")
    recipe = setup.recipe.copy()
    recipe.setup, recipe.backend = recipe.setup[: len(setup.steps) + 1], setup.backend
    recipe.name, recipe.materialize = "", False
    task = setup.task.with_options(setup.task.options)
    task.argv = ()
    return verify_fork(task, recipe, rules)
