"""Chooses what `verify` compares, and has it compared."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from snapcache.engine.events import Events
from snapcache.errors import UsageError
from snapcache.plans.planning.common import Flags, settings_for
from snapcache.plans.planning.run import plan_command, plan_for
from snapcache.plans.report_file import check_report_path
from snapcache.records.task import Options
from snapcache.settings.context import Context
from snapcache.upkeep.automatic import after_storing
from snapcache.verify import report
from snapcache.verify.check import Check, overall_verdict
from snapcache.verify.replay import verify_record, verify_replay
from snapcache.verify.rules import Rules
from snapcache.verify.signals import rules_from, tidy_on_signals
from snapcache.verify.stage import Stage
from snapcache.verify.write_back import verify_write_back
from snapcache.wording import command_line, counted


@dataclass(frozen=True, kw_only=True)
class Request:
    """At most one of `fork`, `write_back` and `every` is set. With none, a replay is checked."""

    words: Sequence[str]
    flags: Flags
    fork: bool
    write_back: bool
    every: bool
    # The steps of a fork's setup; if there are none, the settings give them.
    setup: Sequence[str]
    normalize: Sequence[tuple[str, str]]
    # Relative to the workspace.
    ignored: Sequence[str]
    junit: str | None
    as_json: bool


class CheckEvents(Events):
    def begin(self, what: str) -> None:
        """A check may take minutes, and the command's own output is not shown."""

    def end(self, check: Check) -> None:
        """It has its verdict."""


def verify(context: Context, request: Request, events: CheckEvents) -> list[Check]:
    if request.junit is not None:
        check_report_path(request.junit, "--junit")
    rules = rules_from(settings_for(context, request.flags), request.normalize, request.ignored)
    make_checks = _check_all if request.every else _check_fork if request.fork else _check_task
    checks = []
    with tidy_on_signals():
        for check in make_checks(context, request, rules, events):
            checks.append(check)
            events.end(check)
    if request.junit is not None:
        with open(request.junit, "wb") as file:
            file.write(report.junit_xml(checks))
    if any(check.recorded for check in checks):
        after_storing(context)
    return checks


def verification_fields(checks: Sequence[Check]) -> dict[str, Any]:
    return {"verdict": overall_verdict(checks), "checks": list(map(report.check_fields, checks))}


def _check_task(
    context: Context, request: Request, rules: Rules, events: CheckEvents
) -> Iterator[Check]:
    if request.write_back:
        plan, check = plan_command(context, request.words, request.flags)[0], verify_write_back
    else:
        plan, check = plan_for(context, request.words, request.flags), verify_replay
    task = plan.task(context)
    events.begin(command_line(task.argv))
    yield check(task, rules)


def _check_fork(
    context: Context, request: Request, rules: Rules, events: CheckEvents
) -> Iterator[Check]:
    from snapcache.forks.recipe import Recipe
    from snapcache.plans.planning.fork import plan_fork
    from snapcache.verify.fork_warm import verify_fork

    flags = {**request.flags, "setup": request.setup, "chosen_backend": request.flags["backend"]}
    plan = plan_fork(context, request.words, flags)
    task, recipe = plan.task(context), Recipe.from_stored(plan.recipe)
    if not recipe.setup:
        raise UsageError("--fork needs `fork.setup` in snapcache.toml; or give --setup LINE")
    events.begin("the setup")
    yield verify_fork(task, recipe, rules)


def _check_all(
    context: Context, request: Request, rules: Rules, events: CheckEvents
) -> Iterator[Check]:
    from snapcache.operations.matching_records import matching_records

    matching, others = matching_records(context, request.flags)
    if others:
        records = counted(others, "record")
        events.notice(f"leaving out {records} whose inputs, options or environment differ")
    with Stage(context.task([], Options())) as stage:
        for subject, match in matching:
            events.begin(line := command_line(subject.task.argv))
            if check := verify_record(stage, subject, match, rules):
                yield check
            else:
                events.notice(f"leaving out {line}, whose record has been evicted")
