"""What `run`, `fork`, `wasm` and `why` ask of the team cache. Nothing here can fail a build."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from snapcache.errors import SnapcacheError
from snapcache.team.backoff import rest_after
from snapcache.team.batches import fetch_batches, push_batch
from snapcache.team.child import reportable
from snapcache.team.errors import (
    BusyError,
    DownError,
    GoneError,
    NotWorthWaitingError,
    RefusedEntryError,
    RemoteError,
    WithheldError,
)
from snapcache.team.finding import RemoteFinding
from snapcache.team.memos import READING, WRITING
from snapcache.team.records import fetch_record, push_record, untried_names
from snapcache.team.session import Session
from snapcache.wording import duration

if TYPE_CHECKING:
    from snapcache.engine.kind import Kind
    from snapcache.records.key import Key
    from snapcache.records.task import Task
    from snapcache.settings.context import Context
    from snapcache.team.team import Team

T = TypeVar("T")


class TeamLink:
    """No store may be open during a call. `warning` is the first thing that went wrong."""

    def __init__(self, context: Context, plan: Mapping[str, Any]) -> None:
        self.warning = ""
        self._plan = plan
        self._session: Session | None = None
        try:
            self._session = Session(context, plan)
        except SnapcacheError as error:
            self.warning = str(error)

    def fetch(self, kind: Kind) -> bool:
        """Whether a record of the task, whose observations hold here, is now in the cache.

        If none is, it brings the records that the task's subtasks may need instead.
        """
        task = kind.task

        def record(key: Key, team: Team) -> bool:
            team.catalogue.remote.wait_budget.limit_search()
            names = untried_names(team, key)
            return bool(names and fetch_record(team, task, names, key))

        def subtasks(team: Team) -> bool:
            team.catalogue.remote.wait_budget.limit_search()
            fetch_batches(team, task, for_a_run=True)
            return False

        steps: list[Callable[[Team], bool]] = [partial(record, key) for key in kind.keys()]  # noqa: SIM118
        steps += [subtasks] * kind.has_subtasks
        return self._is_up(READING) and bool(self._attempt(steps, READING, kind.prepare_run))

    def upload(self, task: Task, record_name: bytes, subtasks: Collection[bytes]) -> None:
        """Either may be empty. It does nothing unless writing is on."""

        def record(team: Team) -> None:
            with suppress(GoneError):
                push_record(team, record_name, ran_with=task.environment)

        def batch(team: Team) -> None:
            push_batch(team, task, subtasks, ran_with=task.environment)

        if self._plan.get("write") and self._is_up(WRITING):
            self._attempt([record] * bool(record_name) + [batch] * bool(subtasks), WRITING)

    def explain(self, task: Task, key: Key) -> RemoteFinding | None:
        """It asks even a remote that was lately down, since the user wants to know."""

        def work(team: Team) -> RemoteFinding:
            from snapcache.team.near_miss import explain_remote

            team.catalogue.remote.wait_budget.limit_search()
            return explain_remote(team, task, key)

        finding = self._attempt([work], READING)
        if finding and self._session:
            self._session.memos.note_up()
        return finding

    def _is_up(self, way: bytes) -> bool:
        return self._session is not None and not self._session.memos.is_down(way)

    def _attempt(
        self,
        steps: Sequence[Callable[[Team], T]],
        way: bytes,
        meanwhile: Callable[[], None] | None = None,
    ) -> T | None:
        """The first result that is true. The steps share one child and its connections."""
        if (session := self._session) is None:
            return None
        try:
            result, errors = session.ask(
                partial(_in_turn, steps), self._plan["timeout"], meanwhile=meanwhile
            )
        except SnapcacheError as error:
            result, errors = None, [error]
        for each in errors:
            self._note(session, each, way)
        return result

    def _note(self, session: Session, error: SnapcacheError, way: bytes) -> None:
        warning = session.sentence(error) if isinstance(error, RemoteError) else str(error)
        if isinstance(error, WithheldError):
            # It outranks any other: someone may have to replace that secret.
            self.warning = f"this run was not uploaded to the team cache: {error}"
        elif isinstance(error, DownError):
            rest = rest_after(error)
            # A busy one may be ready again by the time that the command has run.
            self._session = session if isinstance(error, BusyError) else None
            session.memos.note_down(way, rest)
            pause = "going on without it" if way == READING else "uploading nothing"
            warning += f"; {pause} for {duration(rest)}"
        elif _rules_out_the_remote(error):
            self._session = None
        self.warning = self.warning or warning


def _in_turn(
    steps: Sequence[Callable[[Team], T]], team: Team
) -> tuple[T | None, list[SnapcacheError]]:
    errors: list[SnapcacheError] = []
    for step in steps:
        try:
            if result := step(team):
                return result, errors
        except Exception as error:  # what an earlier step has to say must not be lost
            errors.append(reportable(error))
            if _rules_out_the_remote(errors[-1]):
                break
    return None, errors


def _rules_out_the_remote(error: SnapcacheError) -> bool:
    is_of_one_entry = isinstance(error, RefusedEntryError | NotWorthWaitingError | WithheldError)
    return isinstance(error, RemoteError) and not is_of_one_entry
