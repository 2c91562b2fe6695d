"""Plans a command or a named task."""

from __future__ import annotations

import os
from collections.abc import Sequence

from snapcache.errors import NotFoundError, UsageError
from snapcache.plans.plan import RUN, Plan
from snapcache.plans.planning.common import (
    Flags,
    named_task,
    new_plan,
    options_from,
    settings_for,
    task_arguments,
)
from snapcache.settings.context import Context
from snapcache.settings.schema import suggestion
from snapcache.settings.sources import NamedTask, Settings


def plan_for(context: Context, words: Sequence[str], flags: Flags) -> Plan:
    """The words may name a wasm task too."""
    if (named := named_task(context, words)) and named.command is None:
        from snapcache.plans.planning.wasm import plan_wasm

        return plan_wasm(context, words, flags)
    return plan_command(context, words, flags)[0]


def plan_command(context: Context, words: Sequence[str], flags: Flags) -> tuple[Plan, Settings]:
    """With the settings that hold for it."""
    named = named_task(context, words)
    settings = settings_for(context, flags, words[0] if named else None)
    plan = new_plan(RUN, settings, flags)
    plan.folder = context.folder
    if named is not None:
        words = _command_of(named, task_arguments(words))
        plan.folder, plan.folder_source = os.fsencode(named.folder), named.where
    elif words and settings.tasks and "--" not in context.words:
        _check_is_program(words[0], settings)
    options = options_from(settings)
    options.refresh, options.ephemeral = bool(flags.get("refresh")), bool(flags.get("ephemeral"))
    options.keeps_spans = plan.trace is not None
    if options.ephemeral and options.backend == "native":
        options.backend = "overlay"
    plan.argv, plan.options = tuple(map(os.fsencode, words)), options.stored()
    return plan, settings


def _command_of(named: NamedTask, arguments: Sequence[str]) -> Sequence[str]:
    if named.command is None:
        raise UsageError(f"{named.where} is a wasm task, which can't be used here")
    if isinstance(named.command, tuple):
        return [*named.command, *arguments]
    if not arguments:
        return ["sh", "-c", named.command]
    return ["sh", "-c", named.command.rstrip() + ' "$@"', "sh", *arguments]


def _check_is_program(word: str, settings: Settings) -> None:
    import shutil

    if "/" not in word and shutil.which(word) is None:
        hint = suggestion(word, list(settings.tasks), "tasks")
        raise NotFoundError(f"{word} is neither a task nor a command; {hint}")
