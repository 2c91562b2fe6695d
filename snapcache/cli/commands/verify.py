"""`snapcache verify`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from snapcache.cli import options
from snapcache.cli.console import check_report_path
from snapcache.cli.display import command_line, print_json, print_line
from snapcache.cli.messages import printable, say
from snapcache.errors import EXIT_OWN_FAILURE
from snapcache.paths import record_path
from snapcache.plans.planning.common import settings_for
from snapcache.plans.planning.run import plan_command, plan_for
from snapcache.records.task import Options, Task
from snapcache.settings.context import Context
from snapcache.settings.schema import parse_text
from snapcache.upkeep.automatic import after_storing
from snapcache.verify import report
from snapcache.verify.check import EQUAL, NOT_COMPARED, Check, overall_verdict
from snapcache.verify.replay import verify_record, verify_replay
from snapcache.verify.rules import Rules
from snapcache.verify.signals import rules_from, tidy_on_signals
from snapcache.verify.stage import Stage
from snapcache.verify.write_back import verify_write_back
from snapcache.wording import counted

_EXIT_CODES = {EQUAL: 0, NOT_COMPARED: EXIT_OWN_FAILURE}
_EXIT_DIFFERENT = 1


@click.command("verify", cls=options.TakesCommand)
@click.option(
    "--setup",
    metavar="LINE",
    multiple=True,
    type=options.Parsed("LINE", parse_text),
    help="Compare a fork of its snapshot with a cold install. Repeat it for more steps.",
)
@click.option("--fork", is_flag=True, help="The same, for `fork.setup` in the settings.")
@click.option("--write-back", is_flag=True, help="Compare overlay write-back with a plain run.")
@click.option("--all", "every", is_flag=True, help="Check each record here that matches now.")
@click.option(
    "--normalize",
    nargs=2,
    multiple=True,
    metavar="PATTERN PLACEHOLDER",
    help="Replace a regular expression's matches on both sides. Repeatable.",
)
@click.option(
    "--ignore", "ignored", multiple=True, metavar="PATH", help="Do not compare it. Repeatable."
)
@options.task_options
@options.json_option
@click.option("--junit", metavar="FILE", help="Write the result as JUnit XML too.")
@options.quiet_option
@options.command_argument
@click.pass_obj
def command(
    context: Context,
    /,
    words: tuple[str, ...],
    setup: tuple[str, ...],
    fork: bool,
    write_back: bool,
    every: bool,
    normalize: tuple[tuple[str, str], ...],
    ignored: tuple[str, ...],
    as_json: bool,
    junit: str | None,
    **flags: Any,
) -> int:
    """Prove that the cache gives what the plain command gives.

    Both sides run on a private copy of the workspace, and are compared on the exit code, both
    streams and the whole tree. It exits 0 if they are equal, 1 if they differ, and 125 if they
    couldn't be compared. A record found wrong is removed.

    \b
    Examples:
      snapcache verify -- npm run build                  a replay against a real run
      snapcache verify --setup 'npm ci' -- npm test      a warm fork against a cold install
      snapcache verify --write-back -- make              an overlay against the plain command
      snapcache verify --all --junit verify.xml          every record that matches now
      snapcache verify --normalize '\\d+ms' '<time>' -- npm test
    """
    if any(placeholder == "--" for _, placeholder in normalize):
        raise click.UsageError("--normalize takes two words, as in --normalize '\\d+ms' '<time>'.")
    if every + write_back + bool(setup or fork) > 1:
        raise click.UsageError("Give only one of --all, --write-back and --setup.")
    if every and words:
        raise click.UsageError("--all finds its own commands; leave out the one, or --all.")
    check_report_path(junit, "--junit")
    settings = settings_for(context, flags)
    rules = rules_from(settings, normalize, [_from_workspace(context, path) for path in ignored])
    quiet = settings["quiet"]
    checks = []
    with tidy_on_signals():
        if every:
            pending = _check_all(context, flags, rules, quiet)
        elif setup or fork:
            pending = iter([_check_fork(context, words, {**flags, "setup": setup}, rules, quiet)])
        else:
            task = _task_named(context, words, flags, write_back)
            _announce(command_line(task.argv), quiet)
            pending = iter([(verify_write_back if write_back else verify_replay)(task, rules)])
        for check in pending:
            checks.append(check)
            if not as_json and not (quiet and check.verdict == EQUAL):
                _show(check)
    verdict = overall_verdict(checks)
    if as_json:
        print_json({"verdict": verdict, "checks": list(map(report.check_fields, checks))})
    elif every and not quiet:
        print_line(_tally(checks))
    if junit is not None:
        with open(junit, "wb") as file:
            file.write(report.junit_xml(checks, printable))
    if any(check.recorded for check in checks):
        after_storing(context)
    return _EXIT_CODES.get(verdict, _EXIT_DIFFERENT)


def _task_named(
    context: Context, words: Sequence[str], flags: Mapping[str, Any], write_back: bool
) -> Task:
    options.require_command(context, words)
    plan = plan_command(context, words, flags)[0] if write_back else plan_for(context, words, flags)
    return plan.task(context)


def _check_fork(
    context: Context, words: Sequence[str], flags: Mapping[str, Any], rules: Rules, quiet: bool
) -> Check:
    from snapcache.forks.recipe import Recipe
    from snapcache.plans.planning.fork import plan_fork
    from snapcache.verify.fork_warm import verify_fork

    if flags["backend"] == "native":
        raise click.UsageError("A fork needs --backend overlay or copy: native runs in place.")
    plan = plan_fork(context, words, {**flags, "chosen_backend": flags["backend"]})
    task, recipe = plan.task(context), Recipe.from_stored(plan.recipe)
    if not recipe.setup:
        raise click.UsageError("--fork needs `fork.setup` in snapcache.toml; or give --setup LINE.")
    _announce("the setup", quiet)
    return verify_fork(task, recipe, rules)


def _check_all(
    context: Context, flags: Mapping[str, Any], rules: Rules, quiet: bool
) -> Iterator[Check]:
    from snapcache.plans.matching_records import matching_records

    matching, others = matching_records(context, flags)
    if others and not quiet:
        say(f"leaving out {counted(others, 'record')} whose inputs, options or environment differ")
    with Stage(context.task([], Options())) as stage:
        for subject, match in matching:
            _announce(command_line(subject.task.argv), quiet)
            if check := verify_record(stage, subject, match, rules):
                yield check
            elif not quiet:
                say(f"leaving out {command_line(subject.task.argv)}, whose record has been evicted")


def _announce(what: str, quiet: bool) -> None:
    """The command's own output is not shown, and may take minutes."""
    if not quiet and os.isatty(2):
        say(f"verifying {what} on a copy of the workspace")


def _show(check: Check) -> None:
    if check.verdict == NOT_COMPARED:
        say(f"error: {report.title(check)} could not be verified: {check.reason}")
        for line in report.details(check):
            say(line)
    else:
        for line in report.describe(check):
            print_line(line)
        print(end="", flush=True)  # the next check may take minutes


def _tally(checks: Sequence[Check]) -> str:
    if not checks:
        return "no record of this workspace matches now, so there is nothing to verify"
    verdicts = [check.verdict.replace("-", " ") for check in checks]
    counts = (f"{verdicts.count(verdict)} {verdict}" for verdict in sorted(set(verdicts)))
    return f"{counted(len(checks), 'record')}: {', '.join(counts)}"


def _from_workspace(context: Context, path: str) -> str:
    if path.startswith("**"):
        return path
    whole = os.path.normpath(os.path.join(context.folder, os.fsencode(path)))
    return os.fsdecode(record_path(whole, context.workspace))
