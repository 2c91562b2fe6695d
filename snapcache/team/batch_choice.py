"""Decides where a command's batches are filed, and which of them are worth fetching."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from snapcache.capture.tools.subtasks import without_job_options
from snapcache.engine.key_parts import host_parts, variable_parts
from snapcache.records.key import Key
from snapcache.records.task import Task
from snapcache.records.variables import OF_A_LOGIN, name_matcher, sorted_variables
from snapcache.team.layout import EntryName
from snapcache_store.digest import digest_bytes
from snapcache_store.packing import pack

BATCH_ARGV = (b"snapcache: a batch of subtasks",)
_FEWEST_TRIED, _MOST_TRIED = 3, 16
# A project may have shrunk, so a batch is not compared with much older ones.
_NEWEST_COMPARED = 100


class Label(NamedTuple):
    """Digests of the command line, whatever its number of jobs, and of its program."""

    line: str
    program: str


def batch_key(task: Task) -> Key:
    """Subtasks inherit the command's variables, so under others no member would serve."""
    common, _ = _variables(task)
    return Key(BATCH_ARGV, b".", {**host_parts(), **variable_parts(common, task.roots)})


def label_of(task: Task, *, any_login: bool) -> Label:
    """Members that serve any login travel apart from those that serve only this one."""
    login = None if any_login else sorted(variable_parts(_variables(task)[1], task.roots).items())
    texts = without_job_options(b" ".join(task.key_argv)), os.path.basename(task.argv[0])
    packed = (pack((text, task.relative_folder, login)) for text in texts)
    return Label(*(digest_bytes(each).hex()[:16] for each in packed))


def worth_fetching(sizes: Mapping[EntryName, int], label: Label) -> list[EntryName]:
    """Both have the newest first.

    A build that was not clean sends only what it compiled. So this goes back to the last batch
    that has nearly as many members as the fullest, which its entry's size shows.
    """
    names = [name for name in sizes if name.paths == label.line][:_NEWEST_COMPARED]
    if not names:
        # `make` and `make all` compile the same files.
        return [name for name in sizes if name.contents == label.program][:1]
    least, most = (extreme(map(sizes.__getitem__, names)) for extreme in (min, max))
    # An edit of a common header compiles most files, and clean builds differ a little too.
    shortfall = max((most - least) / 10, most / 25)
    full = next(n for n, name in enumerate(names) if most - sizes[name] <= shortfall)
    return [*names[: min(full, _MOST_TRIED - 1)], *names[full : max(full + 1, _FEWEST_TRIED)]]


def _variables(task: Task) -> tuple[dict[bytes, bytes], dict[bytes, bytes]]:
    """Those of the key: all but the login's, and the login's."""
    keyed, _ = sorted_variables(task.environment, task.options)
    login = {name: keyed.pop(name) for name in list(filter(name_matcher(OF_A_LOGIN), keyed))}
    return keyed, login
