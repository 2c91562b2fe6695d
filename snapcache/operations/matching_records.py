"""`verify --all`: finds the records of this workspace that match now."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from snapcache.errors import UsageError
from snapcache.paths import is_within
from snapcache.plans.memory import remembered_plans
from snapcache.plans.plan import RUN, WASM
from snapcache.plans.planning.common import options_from, settings_for
from snapcache.plans.planning.run import plan_for
from snapcache.records.key import RECORDS
from snapcache.records.lookup import Match
from snapcache.records.storage import load_record
from snapcache.records.subtask_details import details_of
from snapcache.records.task import Task
from snapcache.settings.context import Context
from snapcache.settings.sources import Settings
from snapcache.verify.replay import subject_of
from snapcache.verify.subjects import Subject
from snapcache_store.errors import DamagedError


def matching_records(
    context: Context, flags: Mapping[str, Any]
) -> tuple[list[tuple[Subject, Match]], int]:
    """Each with its task; and how many others were made here, but don't match."""
    made_here = _records_made_here(context)
    plain = options_from(settings_for(context, flags))
    commands = dict.fromkeys((match.record.argv, match.record.folder) for match in made_here)
    tasks = [*_named_tasks(context, flags), *_remembered_tasks(context)]
    for argv, folder in commands:
        whole = os.path.normpath(os.path.join(context.workspace, folder))
        tasks.append(context.task(argv, plain, whole))

    # Keys are made before the store is open, whose descriptor would count as an inherited one.
    subjects = [
        subject_of(task)
        for task in tasks
        if os.path.isdir(task.folder) and is_within(task.folder, context.workspace)
    ]
    found: dict[bytes, tuple[Subject, Match]] = {}
    with context.places.open_cache() as store:
        for subject in subjects:
            with suppress(UsageError):  # a wasm module that is gone
                for match in subject.matches(store):
                    found.setdefault(match.name, (subject, match))
    return list(found.values()), sum(match.name not in found for match in made_here)


def _records_made_here(context: Context) -> list[Match]:
    """Another project's command may match here by chance, and must not be run."""
    made = []
    with context.places.open_cache() as store:
        for name, _ in store.refs.last_uses(RECORDS):
            with suppress(DamagedError):
                record = load_record(store, name)
                is_command = record.snapshot is None and not details_of(record)
                if record.workspace == context.workspace and is_command:
                    record.observations = record.changes = ()  # thousands would fill the memory
                    made.append(Match(name, record))
    return made


def _named_tasks(context: Context, flags: Mapping[str, Any]) -> Iterator[Task]:
    for name, named in Settings(context).tasks.items():
        with suppress(UsageError):  # a folder that is gone
            yield plan_for(context, [name], flags if named.command else {}).task(context)


def _remembered_tasks(context: Context) -> Iterator[Task]:
    """A record holds only digests of its options, so they are taken from what was typed."""
    for plan in remembered_plans(context):
        with suppress(UsageError):
            if plan.verb == RUN or (plan.verb == WASM and _is_usable(plan.wasm, context.workspace)):
                yield plan.task(context)


def _is_usable(wasm: Mapping[str, Any], workspace: bytes) -> bool:
    paths = [wasm["module"], *(folder for folder, _ in (*wasm["inputs"], *wasm["outputs"]))]
    # The value of an --env NAME=VALUE is never stored.
    is_whole = all(isinstance(variable, str) for variable in wasm["variables"])
    return is_whole and any(is_within(path, workspace) for path in paths)
