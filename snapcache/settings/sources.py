"""Reads settings: a flag beats a variable, which beats snapcache.toml and then the user's file."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from snapcache.errors import UsageError
from snapcache.settings.context import Context
from snapcache.settings.schema import SETTINGS, Parser, parse_text, suggestion, variable_for

DEFAULT, USER_FILE, PROJECT_FILE, TASK, ENVIRONMENT, FLAG = (
    "default",
    "user file",
    "snapcache.toml",
    "task",
    "environment",
    "flag",
)
_SECTIONS = {name.partition(".")[0] for name in SETTINGS if "." in name}
_ENCODINGS = ((codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"), (b"", "utf-8-sig"))
_MAX_NESTING = 32


class NamedTask(NamedTuple):
    """A task with a `wasm` key has no command; its table is read by the wasm command."""

    where: str
    command: str | tuple[str, ...] | None
    folder: str
    table: Mapping[str, Any]


class Settings:
    """`flags` holds parsed values by setting name; None and () mean that one was not given."""

    def __init__(
        self, context: Context, flags: Mapping[str, Any] | None = None, task: str | None = None
    ) -> None:
        self.tasks: dict[str, NamedTask] = {}
        # By source, the weakest first.
        self.layers: dict[str, dict[str, Any]] = {
            USER_FILE: self._read_file(context, context.user_file),
            PROJECT_FILE: self._read_file(context, context.project_file),
        }
        if task in self.tasks and self.tasks[task].command is not None:
            self.layers[TASK] = dict(self.tasks[task].table)
        self.layers[ENVIRONMENT] = dict(_read_variables(context.environment))
        self.layers[FLAG] = {
            name: value for name, value in (flags or {}).items() if value not in (None, ())
        }

    def __getitem__(self, name: str) -> Any:
        values = [layer[name] for layer in self.layers.values() if name in layer]
        if SETTINGS[name].adds_up:
            return tuple(dict.fromkeys(item for value in values for item in value))
        return values[-1] if values else SETTINGS[name].default

    def sources(self, name: str) -> list[str]:
        """Where the value came from: one source, or several for a list."""
        found = [source for source, layer in self.layers.items() if name in layer] or [DEFAULT]
        return found if SETTINGS[name].adds_up else found[-1:]

    def _read_file(self, context: Context, path: bytes) -> dict[str, Any]:
        where = os.fsdecode(path)
        values: dict[str, Any] = {}
        for key, value in _parse_toml(context.settings_bytes(path), where).items():
            if key == "tasks":
                for name, table in _table(value, where, key).items():
                    self.tasks[name] = _read_task(table, f"{where}: task `{name}`")
            elif key in _SECTIONS:
                for inner, item in _table(value, where, key).items():
                    values.update([_read_value(f"{key}.{inner}", item, where, list(SETTINGS))])
            else:
                values.update([_read_value(key, value, where, [*SETTINGS, "tasks"])])
        return values


def parse_value(parse: Parser, value: object, subject: str) -> Any:
    """`subject` is how a message names the key or variable that holds it."""
    try:
        return parse(value)
    except ValueError as error:
        raise UsageError(f"{subject} must be {error}, not {value!r:.80}") from None


def _parse_toml(data: bytes, where: str) -> dict[str, Any]:
    if not data:
        return {}
    import tomllib

    encoding = next(name for mark, name in _ENCODINGS if data.startswith(mark))
    try:
        text = re.sub(r"\r\n?", "\n", data.decode(encoding))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UsageError(f"{where}: line {line} is not UTF-8; save the file as UTF-8") from None
    # tomllib is slow on very long dotted keys, and recurses on nested lists.
    if re.search(rf"(?m)^[ \t\[]*(?:[\w\"' -]+\.){{{_MAX_NESTING}}}", text):
        raise UsageError(f"{where}: a key is nested more than {_MAX_NESTING} deep; flatten it")
    # Text copied from a web page has no-break spaces around its keys.
    text = re.sub(
        r"(?m)^[\w .\t\xa0-]*(=[ \t\xa0]*)?", lambda key: key[0].replace("\xa0", " "), text
    )
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise UsageError(f"{where}: a value is nested too deeply; flatten it") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        faulty = text.rstrip("\n").split("\n")[int(place[1]) - 1 if place else -1 :][:1]
        raise UsageError(
            f"{where} is not valid TOML: {error}, in `{''.join(faulty):.80}`; "
            "a line is a [table] or "
            'a key and its value, with text in straight quotes, as in timeout = "90s"'
        ) from None


def _table(value: object, where: str, key: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{where}: `{key}` must be a table; write [{key}] on a line of its own")
    return value


def _read_value(key: str, value: object, where: str, known: list[str]) -> tuple[str, Any]:
    name = key.replace("_", "-")
    if name not in known or name not in SETTINGS:
        raise UsageError(f"{where}: unknown key `{key[:80]}`; {suggestion(name[:80], known)}")
    return name, parse_value(SETTINGS[name].parse, value, f"{where}: `{key}`")


def _read_task(value: object, where: str) -> NamedTask:
    table = dict(value) if isinstance(value, dict) else {"command": value}
    if "wasm" in table:
        return NamedTask(where, None, ".", table)
    known = ["command", "folder", "wasm", *(name for name in SETTINGS if SETTINGS[name].per_task)]
    command, folder = table.pop("command", None), table.pop("folder", ".")
    values = dict(_read_value(key, item, where, known) for key, item in table.items())
    try:
        if isinstance(command, list) and command:
            # An argument may be empty, where a program's name may not.
            command = (
                parse_text(command[0]),
                *(word if word == "" else parse_text(word) for word in command[1:]),
            )
        else:
            command = parse_text(command)
    except ValueError:
        example = 'command = "make all", or command = ["make", "all"]'
        raise UsageError(f"{where}: `command` must be a shell line or a list: {example}") from None
    if not isinstance(folder, str) or "\0" in folder:
        raise UsageError(f'{where}: `folder` must be a path, such as "packages/app"')
    return NamedTask(where, command, folder, values)


def _read_variables(environment: Mapping[bytes, bytes]) -> Iterator[tuple[str, Any]]:
    for name, setting in SETTINGS.items():
        if value := os.fsdecode(environment.get(variable_for(name).encode(), b"")).strip():
            yield name, parse_value(setting.parse, value, variable_for(name))
