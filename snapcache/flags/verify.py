"""The flags of `verify`, and the request that they make."""

from __future__ import annotations

import os
from typing import Any

import click

from snapcache.flags import options
from snapcache.operations.verify import Request
from snapcache.paths import record_path
from snapcache.settings.context import Context
from snapcache.settings.schema import parse_text

verify_flags = options.together(
    click.option(
        "--setup",
        metavar="LINE",
        multiple=True,
        type=options.Parsed("LINE", parse_text),
        help="Compare this setup's cached install with a fresh one. Repeatable.",
    ),
    click.option("--fork", is_flag=True, help="Like --setup, using the `fork.setup` setting."),
    click.option("--write-back", is_flag=True, help="Compare overlay write-back with a plain run."),
    click.option("--all", "every", is_flag=True, help="Check every record that would hit now."),
    click.option(
        "--normalize",
        nargs=2,
        multiple=True,
        metavar="PATTERN PLACEHOLDER",
        help="Replace a regular expression's matches on both sides. Repeatable.",
    ),
    click.option(
        "--ignore",
        "ignored",
        multiple=True,
        metavar="PATH",
        help="Don't compare this path. Repeatable.",
    ),
    options.task_options,
    options.json_option,
    click.option("--junit", metavar="FILE", help="Write the result as JUnit XML too."),
    options.quiet_option,
    options.command_argument,
)


def verify_request(
    context: Context,
    /,
    words: tuple[str, ...],
    setup: tuple[str, ...],
    fork: bool,
    write_back: bool,
    every: bool,
    normalize: tuple[tuple[str, str], ...],
    ignored: tuple[str, ...],
    junit: str | None,
    as_json: bool,
    **flags: Any,
) -> Request:
    if any(placeholder == "--" for _, placeholder in normalize):
        raise click.UsageError("--normalize takes two words, as in --normalize '\\d+ms' '<time>'.")
    if every + write_back + bool(setup or fork) > 1:
        raise click.UsageError("Give only one of --all, --write-back and --setup.")
    if every and words:
        raise click.UsageError("--all finds its own commands; leave out the one, or --all.")
    if setup or fork:
        if flags["backend"] == "native":
            raise click.UsageError("A fork needs --backend overlay or copy: native runs in place.")
    elif not every:
        options.require_command(context, words)
    return Request(
        words=words,
        flags=flags,
        setup=setup,
        fork=fork or bool(setup),
        write_back=write_back,
        every=every,
        normalize=normalize,
        ignored=[_from_workspace(context, path) for path in ignored],
        junit=junit,
        as_json=as_json,
    )


def _from_workspace(context: Context, path: str) -> str:
    if path.startswith("**"):
        return path
    whole = os.path.normpath(os.path.join(context.folder, os.fsencode(path)))
    return os.fsdecode(record_path(whole, context.workspace))
