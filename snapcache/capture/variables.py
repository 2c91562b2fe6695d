"""Which variables a command sees, and which of them are in its key."""

from __future__ import annotations

import os

from snapcache.capture.tools import lists

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

    from snapcache.records.task import Options


def name_matcher(patterns: Iterable[str]) -> Callable[[bytes], bool]:
    """A pattern is a name, or a name's beginning and then `*`."""
    names = {os.fsencode(pattern) for pattern in patterns}
    beginnings = tuple(name[:-1] for name in names if name.endswith(b"*"))
    return lambda name: name in names or name.startswith(beginnings)


def visible_variables(
    environment: Mapping[bytes, bytes], options: Options
) -> Mapping[bytes, bytes]:
    if not options.clean_env:
        return environment
    is_visible = name_matcher((*lists.ENVIRONMENT_BASELINE, *options.env, *options.pass_env))
    return {name: value for name, value in environment.items() if is_visible(name)}


def keyed_variables(environment: Mapping[bytes, bytes], options: Options) -> dict[bytes, bytes]:
    is_unkeyed = name_matcher((*lists.ENVIRONMENT_NOISE, *options.ignore_env, *options.pass_env))
    is_named = name_matcher(options.env)
    return {
        name: value
        for name, value in visible_variables(environment, options).items()
        if not is_unkeyed(name) or is_named(name)
    }
