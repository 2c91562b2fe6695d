"""Gives the pipeline the team cache, the verification and the limits that a plan asks for."""

from __future__ import annotations

from snapcache.engine.services import Services

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from snapcache.engine.kind import Kind
    from snapcache.plans.plan import Plan
    from snapcache.records.lookup import Match
    from snapcache.records.task import Task
    from snapcache.settings.context import Context
    from snapcache.team.link import TeamLink


class PlanServices(Services):
    """Each is loaded at its first use, which a local hit never makes."""

    def __init__(self, context: Context, plan: Plan) -> None:
        self.verify_rate = plan.verify_rate
        self._context = context
        self._plan = plan
        self._link: TeamLink | None = None
        self._finding = ""

    def fetch(self, kind: Kind) -> bool:
        if not self._plan.remote:
            return False
        is_fetched = self._team().fetch(kind)
        self._note_warning()
        return is_fetched

    def verify(self, kind: Kind, match: Match) -> bool:
        from snapcache.verify.sampling import check_before_replay

        holds, finding = check_before_replay(self._context, kind, match)
        self._finding = (self._finding or finding) if holds else finding
        self._note_warning()
        return holds

    def upload(self, task: Task, record_name: bytes, subtasks: Collection[bytes]) -> None:
        if self._plan.remote:
            self._team().upload(task, record_name, subtasks)
            self._note_warning()

    def collect(self) -> None:
        from snapcache.upkeep.automatic import after_storing

        after_storing(self._context, self._plan.cache_limits)

    def _team(self) -> TeamLink:
        from snapcache.team.link import TeamLink

        self._link = self._link or TeamLink(self._context, self._plan.remote)
        return self._link

    def _note_warning(self) -> None:
        of_team = self._link.warning if self._link else ""
        self.warning = "; ".join(filter(None, (self._finding, of_team)))
