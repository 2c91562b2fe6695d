"""The flags of `wasm`, and the plan that they make."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from snapcache.flags import options
from snapcache.plans.memory import remember
from snapcache.plans.plan import Plan
from snapcache.plans.planning.wasm import parse_fuel, parse_seed, plan_wasm
from snapcache.settings.context import Context
from snapcache.settings.quantities import parse_duration, parse_size
from snapcache.settings.schema import Parser
from snapcache.wasm import limits


def _parsed(
    flag: str, metavar: str, parse: Parser, meaning: str, default: str
) -> Callable[[options.Function], options.Function]:
    kind = options.Parsed(metavar, parse)
    return click.option(flag, metavar=metavar, type=kind, help=f"{meaning} Default: {default}.")


def _size(flag: str, meaning: str, default: int) -> Callable[[options.Function], options.Function]:
    return _parsed(flag, "SIZE", parse_size, meaning, limits.exact_size(default))


def _repeatable(
    flag: str, metavar: str, meaning: str
) -> Callable[[options.Function], options.Function]:
    return click.option(flag, metavar=metavar, multiple=True, help=f"{meaning} Repeatable.")


wasm_flags = options.together(
    click.option("--invoke", metavar="NAME", help="Call this function, and print its results."),
    _repeatable("--in", "DIR[:GUEST]", "A folder that the program may read."),
    _repeatable("--out", "DIR[:GUEST]", "An output folder, written only on success."),
    _repeatable("--env", "NAME[=VALUE]", "A variable to pass; none are inherited."),
    _parsed(
        "--fuel",
        "N",
        parse_fuel,
        "Approximate instruction limit; 0 means none.",
        f"{limits.DEFAULT_FUEL:,}",
    ),
    _parsed(
        "--timeout",
        "DURATION",
        parse_duration,
        "Time limit; 0 means none.",
        f"{limits.DEFAULT_TIMEOUT:g} s",
    ),
    _size("--memory", "Memory limit.", limits.DEFAULT_MEMORY),
    _size("--max-output", "Size limit for all written files.", limits.DEFAULT_OUTPUT),
    _size("--max-log", "Size limit for printed output.", limits.DEFAULT_LOG),
    _parsed("--seed", "N", parse_seed, "The random seed.", "0"),
    click.option(
        "--allow-log", is_flag=True, help="Grant host::log(ptr, len), which prints a line."
    ),
    options.cache_options,
    options.quiet_option,
    options.report_option,
    click.argument("module"),
    click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[-- ARGS...]"),
)


def wasm_plan(context: Context, /, module: str, arguments: tuple[str, ...], **flags: Any) -> Plan:
    return remember(context, plan_wasm(context, (module, *arguments), flags))
