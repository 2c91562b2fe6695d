"""What the plans of every verb have in common."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from snapcache.paths import record_path
from snapcache.plans.plan import Plan
from snapcache.records.task import Options
from snapcache.settings.context import Context
from snapcache.settings.schema import SETTINGS, identifier_for
from snapcache.settings.sources import NamedTask, Settings

# By the names of a command's parameters, such as `no_cache`. Any may be missing, None or ().
Flags = Mapping[str, Any]


def settings_for(context: Context, flags: Flags, task: str | None = None) -> Settings:
    """Paths among the flags are relative to the working folder."""
    given = {
        name: flags[parameter] for name in SETTINGS if (parameter := identifier_for(name)) in flags
    }
    for name in given.keys() & {"inputs", "outputs"}:
        paths = (os.path.join(context.folder, os.fsencode(path)) for path in given[name] or ())
        names = (record_path(os.path.normpath(path), context.workspace) for path in paths)
        given[name] = tuple(map(os.fsdecode, names))
    return Settings(context, given, task)


def options_from(settings: Settings) -> Options:
    names = {stored: stored.replace("_", "-") for stored, _ in Options.STORED_NAMES}
    options = Options.from_stored(
        {stored: settings[name] for stored, name in names.items() if name in SETTINGS}
    )
    options.subtask_verify_rate = settings["verify-rate"]
    return options


def new_plan(verb: str, settings: Settings, flags: Flags) -> Plan:
    plan = Plan()
    plan.verb, plan.quiet, plan.report = verb, settings["quiet"], flags.get("report")
    plan.trace = flags.get("trace")
    plan.verify_rate = settings["verify-rate"]
    plan.cache_limits = settings["max-size"], settings["max-age"]
    if settings["remote"]:
        from snapcache.team.choice import remote_plan

        plan.remote = remote_plan(settings)
    return plan


def named_task(context: Context, words: Sequence[str]) -> NamedTask | None:
    """The task that the first word names, unless `--` stood before it."""
    typed = list(context.words)
    if not words or ("--" in typed and typed[typed.index("--") + 1 :] == list(words)):
        return None
    return Settings(context).tasks.get(words[0])


def task_arguments(words: Sequence[str]) -> Sequence[str]:
    """The words that follow a named task."""
    return words[2:] if words[1:2] == ("--",) else words[1:]
