"""The flags of `run`, and the plan that they make."""

from __future__ import annotations

from typing import Any

import click

from snapcache.flags import options
from snapcache.plans.memory import remember
from snapcache.plans.plan import Plan
from snapcache.plans.planning.run import plan_for
from snapcache.settings.context import Context

run_flags = options.together(
    options.task_options,
    click.option("--ephemeral", is_flag=True, help="Keep its writes in RAM, and then drop them."),
    click.option(
        "--refresh", is_flag=True, help="Run it even if it would hit, and store the result."
    ),
    options.setting_option("no-cache"),
    options.setting_option("verify-rate", metavar="SHARE"),
    options.quiet_option,
    options.report_option,
    click.option("--trace", metavar="FILE", help="Write the process tree, for Perfetto."),
    options.command_argument,
)


def run_plan(context: Context, /, words: tuple[str, ...], **flags: Any) -> Plan:
    options.require_command(context, words)
    if flags["ephemeral"] and flags["backend"] == "native":
        raise click.UsageError("--ephemeral needs --backend overlay or copy: native runs in place.")
    return remember(context, plan_for(context, words, flags))
