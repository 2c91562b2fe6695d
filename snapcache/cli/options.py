"""Options that several commands share, and the task that they describe."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from snapcache.errors import NotFoundError, UsageError
from snapcache.paths import is_within, record_path
from snapcache.records.task import Options, Task
from snapcache.settings.context import Context
from snapcache.settings.schema import SETTINGS, Parser, identifier_for, suggestion
from snapcache.settings.sources import NamedTask, Settings

Function = TypeVar("Function", bound=Callable[..., Any])
_AFTER_DASHES = "snapcache.after_dashes"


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
    """Options end at the first word that is none. Notes which words came after `--`."""

    allow_interspersed_args = False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_AFTER_DASHES] = args[args.index("--") + 1 :] if "--" in args else None
        return super().parse_args(ctx, args)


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


def task_options(function: Function) -> Function:
    """The options that decide which records a command has. Pass them on to `resolve_task`."""
    for option in (
        setting_option("pass-env", metavar="NAME"),
        setting_option("env", metavar="NAME"),
        setting_option("clean-env"),
        setting_option("allow-network"),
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
report_option = click.option("--report", metavar="FILE", help="Write what happened, as JSON.")
command_argument = click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[--] CMD...")
optional_command_argument = click.argument(
    "words", nargs=-1, type=click.UNPROCESSED, metavar="[[--] CMD...]"
)


def flags_from(context: Context, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """click's parameters by setting name, with paths made relative to the workspace."""
    flags = {
        name: parameters[parameter]
        for name in SETTINGS
        if (parameter := identifier_for(name)) in parameters
    }
    for name in flags.keys() & {"inputs", "outputs"}:
        paths = (os.path.join(context.folder, os.fsencode(path)) for path in flags[name])
        names = (record_path(os.path.normpath(path), context.workspace) for path in paths)
        flags[name] = tuple(map(os.fsdecode, names))
    return flags


def named_task(context: Context, words: Sequence[str]) -> NamedTask | None:
    """The task that the first word names, unless `--` stood before it."""
    after_dashes = click.get_current_context().meta.get(_AFTER_DASHES)
    if not words or after_dashes == list(words):
        return None
    return Settings(context).tasks.get(words[0])


def task_arguments(words: Sequence[str]) -> Sequence[str]:
    """The words that follow a named task."""
    return words[2:] if words[1:2] == ("--",) else words[1:]


def resolve_task(
    context: Context, words: Sequence[str], parameters: Mapping[str, Any]
) -> tuple[Task, Settings]:
    """The task for a command or a named task, and the settings that hold for it."""
    named = named_task(context, words)
    settings = Settings(context, flags_from(context, parameters), words[0] if named else None)
    if not words:
        tasks = f", or one of the tasks {', '.join(settings.tasks)}" if settings.tasks else ""
        raise click.UsageError(f"Name a command after --{tasks}.")
    folder = context.folder
    if named is not None:
        words, folder = _command_of(named, task_arguments(words)), _folder_of(context, named)
    elif settings.tasks and "--" not in context.words:
        _check_is_program(words[0], settings)
    return context.task(list(map(os.fsencode, words)), options_from(settings), folder), settings


def options_from(settings: Settings) -> Options:
    names = SETTINGS.keys() & {field.replace("_", "-") for field in Options.__annotations__}
    return Options(**{identifier_for(name): settings[name] for name in names})


def _command_of(named: NamedTask, arguments: Sequence[str]) -> Sequence[str]:
    if named.command is None:
        raise UsageError(f"{named.where} is a wasm task, which can't be used here")
    if isinstance(named.command, tuple):
        return [*named.command, *arguments]
    if not arguments:
        return ["sh", "-c", named.command]
    return ["sh", "-c", named.command.rstrip() + ' "$@"', "sh", *arguments]


def _folder_of(context: Context, named: NamedTask) -> bytes:
    folder = os.path.realpath(os.path.join(context.workspace, os.fsencode(named.folder)))
    if not os.path.isdir(folder) or not is_within(folder, context.workspace):
        raise UsageError(f"{named.where}: `folder` must be a folder within the workspace")
    return folder


def _check_is_program(word: str, settings: Settings) -> None:
    import shutil

    if "/" not in word and shutil.which(word) is None:
        hint = suggestion(word, list(settings.tasks), "tasks")
        raise NotFoundError(f"{word} is neither a task nor a command; {hint}")
