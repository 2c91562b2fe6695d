"""What the replay check needs to know of a kind of task. This one is for commands."""

from __future__ import annotations

import os

from snapcache.capture.policy import Policy
from snapcache.capture.tools import bytecode
from snapcache.engine.command.key import key_of, with_stdin
from snapcache.engine.command.kind import CommandKind, on_any_backend
from snapcache.engine.jobs import job_for
from snapcache.engine.kind import Kind
from snapcache.engine.recording import run_and_record
from snapcache.places import Places
from snapcache.records.disk import Disk
from snapcache.records.explanations import differing_parts
from snapcache.records.key import STDIN_FILE, Key
from snapcache.records.lookup import (
    MAX_TRIES,
    Match,
    Miss,
    all_failures,
    binding_of,
    differing_streams,
    known_variables,
)
from snapcache.records.outcome import Outcome
from snapcache.records.record import Record
from snapcache.records.storage import load_record
from snapcache.records.task import Task
from snapcache.tracing.trace import Touch
from snapcache.verify import check as kinds
from snapcache.verify.check import Rule
from snapcache.verify.comparing import Excuse
from snapcache.verify.plain import run_plainly
from snapcache.verify.stage import Stage
from snapcache.verify.streams import STREAM_PARTS, Streams, streams_of
from snapcache_store.errors import DamagedError
from snapcache_store.store import Store


class Subject:
    """The methods that take a task are called on the stage, with the one that `placed` gave."""

    def __init__(self, task: Task, key: Key | None = None) -> None:
        self.task = task
        self._key = key or key_of(task)

    def kind_of(self, task: Task) -> Kind:
        return CommandKind(task, self._key)

    def chosen(self, store: Store) -> Match | None:
        """The record that would be replayed now."""
        kind = self.kind_of(self.task)
        found = kind.look_up(store, Disk(kind.task.workspace, store.stat_cache))
        return found if isinstance(found, Match) else None

    def matches(self, store: Store) -> list[Match]:
        """Each record that `run` could replay now, given streams of the right kinds."""
        found, disk = [], Disk(self.task.workspace, store.stat_cache)
        for name, _ in store.refs.last_uses(self._key.command_prefix)[:MAX_TRIES]:
            try:
                match = Match(name, load_record(store, name))
                if self._has_key_of(match.record) and self.holds(self.task, match, store, disk):
                    found.append(match)
            except DamagedError:
                continue
        return found

    def _has_key_of(self, record: Record) -> bool:
        """But for what stand-ins can meet."""
        key = (STDIN_FILE in record.parts and with_stdin(self._key)) or self._key
        return STREAM_PARTS.issuperset(
            (*differing_parts(record.parts, key.parts), *differing_streams(record, key))
        )

    def streams(self, record: Record | None) -> Streams:
        return streams_of(self._key, record)

    def placed(self, stage: Stage, places: Places) -> Task:
        return stage.placed(self.task, places)

    def holds(self, task: Task, match: Match, store: Store, disk: Disk) -> bool:
        failures = all_failures(match.record, disk, task.environment, strict=task.options.strict)
        return not (
            next(failures, None)
            or binding_of(store, match.name, match.record, disk, task.environment)
            or known_variables(store, match, self._key, disk, task.environment, task.options.strict)
        )

    def record(self, task: Task) -> Outcome:
        return on_any_backend(task, lambda _: run_and_record(self.kind_of(task), Miss()))

    def replay(self, task: Task, match: Match, store: Store, disk: Disk) -> Outcome | Miss:
        task.options.ephemeral = False
        return self.kind_of(task).replay(match, store, disk)

    def run_really(self, task: Task) -> int:
        return run_plainly(job_for(task))

    def excuse(self, task: Task, record: Record) -> Excuse | None:
        """A record holds nothing of tools' own caches and logs, or of the `ignore` setting."""
        policy = Policy(task, task.workspace)
        changed = {change.path for change in record.changes}

        def is_left_out(path: bytes) -> bool:
            return policy.is_ignored(Touch(task.workspace + b"/" + path), {})

        def excuse(path: bytes, kind: str) -> Rule | None:
            if path in changed or path == b"." or not is_left_out(path):
                return None
            is_named = policy.ignores_for_all(task.workspace + b"/" + path)
            if kind in (kinds.NOT_DELETED, kinds.EXTRA) and not is_named:
                return None
            while (folder := os.path.dirname(path)) and is_left_out(folder):
                path = folder
            is_bytecode = os.path.basename(path) == bytecode.FOLDER
            shown = bytecode.PATTERN if is_bytecode else os.fsdecode(path)
            return Rule(shown, None, "a cache or a log, which no record holds")

        return excuse
