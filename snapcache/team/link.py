"""What `run`, `fork`, `wasm` and `why` ask of the team cache. Nothing here can fail a build."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from snapcache.errors import SnapcacheError
from snapcache.team.backoff import rest_after
from snapcache.team.batches import fetch_batches, push_batch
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

    def fetch(self, task: Task, key: Key) -> bool:
        """Whether a record of the key, whose observations hold here, is now in the cache."""

        def work(team: Team) -> bool:
            team.catalogue.remote.wait_budget.limit_search()
            names = untried_names(team, key)
            return bool(names and fetch_record(team, task, names, key))

        return self._is_up(READING) and bool(self._attempt(work, READING))

    def upload(self, task: Task, record_name: bytes) -> None:
        """For a record that was just stored. It does nothing unless writing is on."""

        def work(team: Team) -> None:
            with suppress(GoneError):
                push_record(team, record_name, ran_with=task.environment)

        if self._is_up(WRITING) and self._plan["write"]:
            self._attempt(work, WRITING)

    def fetch_subtasks(self, task: Task) -> None:
        """Bring the records that the command's subtasks may need into the cache."""

        def work(team: Team) -> None:
            team.catalogue.remote.wait_budget.limit_search()
            fetch_batches(team, task, for_a_run=True)

        if self._is_up(READING):
            self._attempt(work, READING)

    def upload_subtasks(self, task: Task, record_names: Collection[bytes]) -> None:
        def work(team: Team) -> None:
            push_batch(team, task, record_names, ran_with=task.environment)

        if self._is_up(WRITING) and self._plan["write"]:
            self._attempt(work, WRITING)

    def explain(self, task: Task, key: Key) -> RemoteFinding | None:
        """It asks even a remote that was lately down, since the user wants to know."""

        def work(team: Team) -> RemoteFinding:
            from snapcache.team.near_miss import explain_remote

            team.catalogue.remote.wait_budget.limit_search()
            return explain_remote(team, task, key)

        finding = self._attempt(work, READING)
        if finding and self._session:
            self._session.memos.note_up()
        return finding

    def _is_up(self, way: bytes) -> bool:
        return self._session is not None and not self._session.memos.is_down(way)

    def _attempt(self, work: Callable[[Team], T], way: bytes) -> T | None:
        if (session := self._session) is None:
            return None
        try:
            return session.ask(work, self._plan["timeout"])
        except WithheldError as error:
            # It outranks any other: someone may have to replace that secret.
            self.warning = f"this run was not uploaded to the team cache: {error}"
            return None
        except (RefusedEntryError, NotWorthWaitingError) as error:
            warning = session.sentence(error)
        except DownError as error:
            rest = rest_after(error)
            # A busy one may be ready again by the time that the command has run.
            self._session = session if isinstance(error, BusyError) else None
            session.memos.note_down(way, rest)
            pause = "going on without it" if way == READING else "uploading nothing"
            warning = f"{session.sentence(error)}; {pause} for {duration(rest)}"
        except RemoteError as error:
            self._session = None
            warning = session.sentence(error)
        except SnapcacheError as error:
            warning = str(error)
        self.warning = self.warning or warning
        return None
