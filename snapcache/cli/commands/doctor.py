"""`snapcache doctor`."""

from __future__ import annotations

import click

from snapcache.cli.display import print_json, print_line
from snapcache.flags import options
from snapcache.settings.context import Context


@click.command("doctor")
@options.json_option
@click.pass_obj
def command(context: Context, /, as_json: bool) -> int:
    """Check what works on this host, and suggest fixes.

    Exits 1 if anything fails.

    \b
    Examples:
      snapcache doctor
    """
    from snapcache.upkeep.host_checks import run_checks

    checks = list(run_checks(context.places, context.workspace))
    if as_json:
        print_json({"checks": [check._asdict() for check in checks]})
    else:
        for check in checks:
            print_line(f"{'ok' if check.ok else 'FAIL':<4}  {check.name:<10}  {check.finding}")
            if check.remedy:
                print_line(f"{'':<16}  remedy: {check.remedy}")
    return 0 if all(check.ok for check in checks) else 1
