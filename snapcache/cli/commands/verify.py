"""`snapcache verify`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import click

from snapcache.cli.console import SpokenEvents
from snapcache.cli.display import print_json, print_line
from snapcache.cli.messages import say
from snapcache.errors import EXIT_OWN_FAILURE
from snapcache.flags import options
from snapcache.flags.verify import verify_flags, verify_request
from snapcache.operations.verify import CheckEvents, verification_fields, verify
from snapcache.plans.planning.common import settings_for
from snapcache.settings.context import Context
from snapcache.verify import report
from snapcache.verify.check import EQUAL, NOT_COMPARED, Check, overall_verdict
from snapcache.wording import counted

_EXIT_CODES = {EQUAL: 0, NOT_COMPARED: EXIT_OWN_FAILURE}
_EXIT_DIFFERENT = 1


@click.command("verify", cls=options.TakesCommand)
@verify_flags
@click.pass_obj
def command(context: Context, /, **flags: Any) -> int:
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
    request = verify_request(context, **flags)
    quiet = settings_for(context, request.flags)["quiet"]
    checks = verify(context, request, _SpokenChecks(quiet=quiet, shows_checks=not request.as_json))
    if request.as_json:
        print_json(verification_fields(checks))
    elif request.every and not quiet:
        print_line(_tally(checks))
    return _EXIT_CODES.get(overall_verdict(checks), _EXIT_DIFFERENT)


class _SpokenChecks(SpokenEvents, CheckEvents):
    def __init__(self, *, quiet: bool, shows_checks: bool) -> None:
        super().__init__(quiet=quiet)
        self._shows_checks = shows_checks

    def begin(self, what: str) -> None:
        if os.isatty(2):
            self.notice(f"verifying {what} on a copy of the workspace")

    def end(self, check: Check) -> None:
        if self._shows_checks and not (self.quiet and check.verdict == EQUAL):
            _show(check)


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
