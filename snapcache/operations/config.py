"""Gathers the settings that hold here, with their sources."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from snapcache.capture.tools.catalog import BUILT_IN, gathered
from snapcache.capture.tools.profile import ALWAYS, Profile
from snapcache.capture.tools.profiles import cc
from snapcache.errors import UsageError
from snapcache.records import variables
from snapcache.settings.context import Context
from snapcache.settings.schema import SETTINGS
from snapcache.settings.sources import Settings

# Lists in the JSON, each with the field of the profiles that it is made from.
_LISTS = {
    "overwriters": "overwrites",
    "removers": "removes",
    "builders": "builds",
    "comparers": "compares_times",
    "age_testers": "tests_ages",
    "shells": "is_shell",
    "index_refreshers": "refreshes_index",
    "parent_listers": "lists_parents",
}


class Configuration(NamedTuple):
    places: dict[str, bytes]
    # Each with its `value` and its `sources`.
    settings: dict[str, dict[str, Any]]
    tasks: dict[str, str | tuple[str, ...]]
    built_in: dict[str, Any]
    profiles: dict[str, dict[str, Any]]


def configuration(context: Context, task: str | None) -> Configuration:
    """As the named task has it, if one is given. It holds no password."""
    settings = Settings(context, task=task)
    if task is not None and task not in settings.tasks:
        raise UsageError(f"there is no task {task}; `snapcache config` lists them")
    places = {
        "workspace": context.workspace,
        "project_file": context.project_file,
        "user_file": context.user_file,
        "cache": context.places.cache,
        "data": context.places.data,
    }
    values = {
        name: {"value": _without_password(settings[name]), "sources": settings.sources(name)}
        for name in SETTINGS
    }
    tasks = {
        name: named.command or str(named.table["wasm"]) for name, named in settings.tasks.items()
    }
    profiles = {profile.name: _described(profile) for profile in BUILT_IN}
    return Configuration(places, values, tasks, _built_in_lists(), profiles)


def _described(profile: Profile) -> dict[str, Any]:
    """The fields that it sets."""
    fields: dict[str, Any] = dict(zip(profile._fields, profile, strict=True))
    fields["caches"] = [
        f"{' or '.join(cache.folders)}: {' '.join(cache.paths)}" for cache in profile.caches
    ]
    fields["timed_caches"] = [cache.marker.rstrip(b"\0") for cache in profile.timed_caches]
    return {name: _shown(value) for name, value in fields.items() if value}


def _shown(value: Any) -> Any:
    return (value.__doc__ or "yes") if callable(value) else value


def _built_in_lists() -> dict[str, Any]:
    """The profiles once more, by what they say."""
    profiles = BUILT_IN
    rules = {
        name: [
            (profile.programs, "" if when == ALWAYS else _shown(when))
            for profile in profiles
            if (when := getattr(profile, field))
        ]
        for name, field in _LISTS.items()
    }
    return {
        "environment_noise": variables.NOISE,
        "environment_baseline": variables.BASELINE,
        "environment_volatile": variables.VOLATILE,
        **rules,
        "compilers": f"{cc.DRIVERS} {cc.STAGES}",
        "names_sought_above": gathered("names_sought"),
        "cache_writers": [n for p in profiles if p.writes_caches for n in p.programs.split()],
        "tool_caches": [
            (profile.owners_of(cache).replace(ALWAYS, ""), cache.folders, cache.paths)
            for profile in profiles
            for cache in profile.caches
        ],
    }


def _without_password(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_without_password, value))
    return re.sub(r"//[^/@]*@", "//***@", value) if isinstance(value, str) else value
