"""A worker's life: it takes a subtask over, has the engine deal with it, and reports."""

from __future__ import annotations

from collections.abc import Callable, Collection
from stat import S_ISLNK

from snapcache.host.signals import signal
from snapcache.process import messages
from snapcache.process.subtasks import protocol
from snapcache.process.subtasks.pool import Pool
from snapcache.process.subtasks.protocol import Assignment, Report, Setting
from snapcache.process.subtasks.scope import Delegation
from snapcache.process.subtasks.start_state import StartState
from snapcache.process.subtasks.subtask import Subtask, sent_trace
from snapcache.tracing.ptrace import EndedError
from snapcache.tracing.trace import WRITTEN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from snapcache.process.performer import Performer
    from snapcache.tracing.observer import Observer


def pool_for(setting: Setting, performer: Performer, kept: Collection[int]) -> Pool:
    def serve(orders: int, answers: int) -> None:
        _Worker(setting, performer, kept, orders, answers).serve()

    return Pool(serve, kept)


class _Worker:
    def __init__(
        self,
        setting: Setting,
        performer: Performer,
        kept: Collection[int],
        orders: int,
        answers: int,
    ) -> None:
        self._setting = setting._replace(console=setting.console._replace(ask=self._ask))
        self._performer = performer
        self._orders = orders
        self._answers = answers
        self._pool = pool_for(setting, performer, kept)
        # The touches that the present scope has been told of. Compilers share most of theirs.
        self._scope = -1
        self._told: dict[bytes, Any] = {}
        self._replayed: set[object] = set()

    def serve(self) -> None:
        while message := messages.receive(self._orders):
            assignment = Assignment._make(message[1])
            try:
                subtask = Subtask(assignment, self._setting, self._delegator(assignment))
            except (OSError, EndedError):
                messages.send(self._answers, protocol.REFUSAL)
                return
            if assignment.scope != self._scope:
                self._scope, self._told, self._replayed = assignment.scope, {}, set()
            subtask.told = self._replayed
            entry, cached_seconds = self._perform(subtask)
            report = self._report(subtask, entry, cached_seconds)
            messages.send(self._answers, protocol.REPORT, tuple(report))
            messages.receive(self._orders)
            subtask.release()

    def _perform(self, subtask: Subtask) -> tuple[Any, float]:
        try:
            try:
                subtask.state = StartState(subtask.assignment.pid)
                return self._performer.perform(subtask)
            except OSError:
                subtask.raise_if_ended()
                raise
        except EndedError as error:
            subtask.status, subtask.is_replayed = error.status, False
            subtask.trace.killed.add(subtask.assignment.pid)
            # A replay has its touches before it makes its changes.
            if subtask.trace.touches or error.status != signal.SIGKILL:
                subtask.trace.doubts.setdefault("INTERRUPTED", "a program was killed at its start")
            return None, 0.0

    def _delegator(self, assignment: Assignment) -> Callable[[Observer], Delegation]:
        return lambda observer: Delegation(
            observer,
            lambda: self._pool,
            self._performer,
            self._ask,
            assignment.depth,
            assignment.jobs,
        )

    def _report(self, subtask: Subtask, entry: Any, cached_seconds: float) -> Report:
        assignment, scope, use = subtask.assignment, subtask.scope, subtask.use
        touches, summary = subtask.sent or sent_trace(subtask.trace)
        return Report(
            subtask.status,
            [touch for touch in touches if self._is_news(touch[0])],
            summary,
            # The command's own log is taken at its far end.
            tuple(use if assignment.depth > 1 else use._replace(frames=None)),
            [*(scope.entries if scope else ()), *([entry] if entry else ())],
            entry is not None,
            cached_seconds or (scope.cached_seconds if scope else 0.0),
            bool(scope and scope.had_leftover),
        )

    def _is_news(self, sent: tuple[Any, ...]) -> bool:
        """When a write, a listing or a link was seen matters too, so those always are."""
        path, mode, _, _, flags, _, _, listing = sent
        if flags & WRITTEN or listing or S_ISLNK(mode) or self._told.get(path) != sent:
            self._told[path] = sent
            return True
        return False

    def _ask(self, request: int) -> None:
        messages.send(self._answers, protocol.REQUEST, request)
