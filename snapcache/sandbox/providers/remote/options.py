"""A remote sandbox's options. They are stored with its name, so none may hold a secret."""

from __future__ import annotations

import os
from collections.abc import Mapping

from snapcache.errors import UsageError

Options = dict[str, str]

_LONGEST = 1024


def variable_for(backend: str, option: str) -> str:
    return f"SNAPCACHE_{backend}_{option}".upper()


def settled(backend: str, defaults: Mapping[str, str], given: Mapping[str, object]) -> Options:
    """Each as text: the given one, or else its variable's, or else the default."""
    options = {}
    for name, default in defaults.items():
        value = given.get(name)
        if value is None:
            value = os.environ.get(variable_for(backend, name)) or default
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise bad_option(backend, name, f"must be text or a whole number, not {value!r:.80}")
        options[name] = str(value)
        if not options[name].isprintable() or len(options[name]) > _LONGEST:
            raise bad_option(backend, name, f"must be one line of at most {_LONGEST} characters")
    return options


def check_number(backend: str, options: Options, name: str, least: int, most: int) -> None:
    value = options[name]
    if not (value.isascii() and value.isdigit() and least <= int(value) <= most):
        wanted = f"must be a whole number from {least} to {most}, not {value!r:.80}"
        raise bad_option(backend, name, wanted)


def bad_option(backend: str, name: str, complaint: str) -> UsageError:
    return UsageError(f"the option `{name}` (or {variable_for(backend, name)}) {complaint}")
