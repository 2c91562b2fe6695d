"""Runs click's parser, and turns its failures into ours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from snapcache.errors import SnapcacheError, UsageError
from snapcache.flags.options import TakesCommand
from snapcache.settings.context import Context

Made = TypeVar("Made")


def call_command(command: click.Command, name: str, words: Sequence[str], context: Context) -> Any:
    """Returns what the command's function does. That gets the Context as click's object."""
    try:
        return command.main(list(words), name, standalone_mode=False, obj=context)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return UsageError.exit_code
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else name
        message = " ".join(error.format_message().split())
        raise UsageError(f"{message} See `{path} --help`.") from None
    except click.ClickException as error:
        raise SnapcacheError(error.format_message()) from None
    except click.Abort:
        raise KeyboardInterrupt from None


def parse_words(
    context: Context, flags: Callable[[Any], Any], make: Callable[..., Made], *, takes_command: bool
) -> Made:
    """What `make` makes of the context's words, which begin with a verb. It prints no help."""
    verb, *words = context.words

    def function(**parameters: Any) -> Made:
        return make(context, **parameters)

    kind = TakesCommand if takes_command else click.Command
    command = click.command(verb, cls=kind, add_help_option=False)(flags(function))
    made: Made = call_command(command, f"snapcache {verb}", words, context)
    return made
