"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from snapcache.settings.context import Context
from snapcache.settings.schema import SETTINGS, Parser, identifier_for
from snapcache.settings.sources import Settings

Function = TypeVar("Function", bound=Callable[..., Any])


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """Reads a flag's value as the settings file would."""

    def __init__(self, name: str, parse: Parser) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(f"it must be {error}, not {value!r}.", param, ctx)


class TakesCommand(click.Command):
    """Options end at the first word that is none."""

    allow_interspersed_args = False


def setting_option(name: str, *flags: str, metavar: str = "") -> Callable[[Function], Function]:
    """A flag for a setting. Without `metavar` it is a switch. Its value is None or () if absent."""
    setting = SETTINGS[name]
    names = (*(flags or (f"--{name}",)), identifier_for(name))
    if not metavar:
        return click.option(*names, is_flag=True, default=None, help=setting.meaning)
    return click.option(
        *names,
        metavar=metavar,
        type=Parsed(metavar, setting.parse),
        multiple=setting.adds_up,
        callback=(lambda _, __, lists: sum(lists, ())) if setting.adds_up else None,
        help=setting.meaning + (" Repeatable." if setting.adds_up else ""),
    )


def together(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    """One decorator for several. The help lists them in this order."""

    def decorate(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def task_options(function: Function) -> Function:
    """The options that decide which records a command has. Pass them on to `plan_for`."""
    for option in (
        setting_option("pass-env", metavar="NAME"),
        setting_option("env", metavar="NAME"),
        setting_option("clean-env"),
        setting_option("allow-network"),
        setting_option("no-subtasks"),
        setting_option("strict"),
        setting_option("outputs", "--output", metavar="PATH"),
        setting_option("inputs", "--input", metavar="PATH"),
        setting_option("timeout", metavar="DURATION"),
        setting_option("backend", metavar="native|overlay|copy"),
    ):
        function = option(function)
    return function


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
quiet_option = setting_option("quiet", "-q", "--quiet")
report_option = click.option("--report", metavar="FILE", help="Write a JSON report.")
cache_options = together(
    click.option("--refresh", is_flag=True, help="Ignore cached results, and store a new one."),
    setting_option("no-cache"),
    setting_option("verify-rate", metavar="SHARE"),
)
command_argument = click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[--] CMD...")
optional_command_argument = click.argument(
    "words", nargs=-1, type=click.UNPROCESSED, metavar="[[--] CMD...]"
)


def require_command(context: Context, words: Sequence[str]) -> None:
    if not words:
        tasks = Settings(context).tasks
        others = f", or one of the tasks {', '.join(tasks)}" if tasks else ""
        raise click.UsageError(f"Name a command after --{others}.")
