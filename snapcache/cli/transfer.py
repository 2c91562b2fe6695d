"""The flags and the output that `push` and `pull` have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from snapcache.cli.console import SpokenEvents
from snapcache.cli.display import print_json, print_line
from snapcache.cli.messages import say
from snapcache.errors import EXIT_OWN_FAILURE
from snapcache.flags import options
from snapcache.operations.transfer import Tally, Transfer
from snapcache.plans.planning.common import settings_for
from snapcache.settings.context import Context
from snapcache.settings.quantities import format_size
from snapcache.wording import counted


def transfer_command(
    verb: str, *, force_help: str
) -> Callable[[Callable[[Transfer], Tally]], click.Command]:
    """Makes a command of a function. Its docstring is the help."""

    def decorate(function: Callable[[Transfer], Tally]) -> click.Command:
        @click.command(verb, cls=options.TakesCommand, help=function.__doc__)
        @click.option(
            "--snapshot",
            "snapshots",
            multiple=True,
            metavar="NAME",
            help="A named snapshot. Repeatable.",
        )
        @options.setting_option("remote", metavar="URL")
        @options.quiet_option
        @options.json_option
        @click.option("--force", is_flag=True, help=force_help)
        @options.optional_command_argument
        @click.pass_obj
        def command(
            context: Context,
            /,
            words: tuple[str, ...],
            snapshots: tuple[str, ...],
            force: bool,
            as_json: bool,
            **flags: Any,
        ) -> int:
            settings = settings_for(context, flags)
            events = SpokenEvents(quiet=settings["quiet"])
            tally = function(Transfer(context, settings, events, words, snapshots, force=force))
            for sentence in tally.refused:
                say(f"error: {sentence}")
            if as_json:
                print_json(vars(tally))
            elif not events.quiet:
                print_line(_summary(verb, tally))
            return EXIT_OWN_FAILURE if tally.refused else 0

        return command

    return decorate


def _summary(verb: str, tally: Tally) -> str:
    what = (
        f"{counted(len(tally.records), 'record')} and {counted(len(tally.snapshots), 'snapshot')}"
    )
    there = f", {len(tally.already_there)} already there" if tally.already_there else ""
    return f"{verb}ed {what}{there}; {format_size(tally.bytes_moved)} moved"
