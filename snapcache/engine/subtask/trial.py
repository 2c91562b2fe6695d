"""What a subtask's lookup and its real run tell each other."""

from __future__ import annotations

from collections.abc import Callable

from snapcache.engine.subtask.key import Keys
from snapcache.process.subtasks.subtask import Ending, Subtask
from snapcache.records.key import Key
from snapcache.records.lookup import Match
from snapcache.records.task import Task


class Trial:
    """`use_key` chooses the key of its record, which only the run can tell."""

    def __init__(
        self,
        task: Task,
        subtask: Subtask,
        keys: Keys,
        standing: str,
        run: bytes,
        use_key: Callable[[Key], None],
    ) -> None:
        self.task = task
        self.subtask = subtask
        self.keys = keys
        self.standing = standing
        self.run = run
        self.use_key = use_key
        # A record of equal inputs, with which the run is compared: to prove it, or to verify it.
        self.expected: Match | None = None
        self.is_verification = False
        self.difference = ""
        self.ending: Ending | None = None
