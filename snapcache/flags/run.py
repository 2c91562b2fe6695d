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
    click.option(
        "--ephemeral", is_flag=True, help="Keep the command's writes in RAM, then discard them."
    ),
    options.cache_options,
    options.quiet_option,
    options.report_option,
    click.option("--trace", metavar="FILE", help="Write the process tree as a Perfetto trace."),
    options.command_argument,
)


def run_plan(context: Context, /, words: tuple[str, ...], **flags: Any) -> Plan:
    options.require_command(context, words)
    if flags["ephemeral"] and flags["backend"] == "native":
        raise click.UsageError("--ephemeral needs --backend overlay or copy: native runs in place.")
    return remember(context, plan_for(context, words, flags))
