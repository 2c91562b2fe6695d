"""`exec(cache=True)`: does in a sandbox what `snapcache run` does in a workspace."""

from __future__ import annotations

import marshal
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from snapcache.places import Places
from snapcache.process.job import Job
from snapcache.records.task import SANDBOX_NETWORK
from snapcache.wording import own_line
from snapcache_store.files import write_all

if TYPE_CHECKING:
    from snapcache.settings.context import Context


class Caching(NamedTuple):
    """`variables` say where the store is. A fork has its backend's name."""

    root: bytes
    variables: Mapping[bytes, bytes]
    has_private_network: bool
    fork_backend: str = ""
    # Where the host is read-only, another path to the cache.
    cache: bytes = b""

    def prepare(self, job: Job, report: int) -> Callable[[], int]:
        """Returns the work of a child on the command's streams. `report` takes the outcome."""
        # Here, so that they are loaded once.
        from snapcache.engine.events import Events
        from snapcache.engine.pipeline import Pipeline
        from snapcache.plans import run
        from snapcache.plans.invocation import live
        from snapcache.plans.planning.run import plan_command
        from snapcache.plans.result import of_subtasks
        from snapcache.plans.services import PlanServices

        def work(context: Context) -> int:
            plan, _ = plan_command(context, context.words[1:], {})
            plan.options = {
                **plan.options,
                "backend": "native",
                "fork_backend": self.fork_backend,
                "network": SANDBOX_NETWORK * self.has_private_network,
            }
            if self.has_private_network:
                plan.remote = {}
            pipeline = Pipeline(PlanServices(context, plan))
            outcome = run.perform(context, plan, pipeline, Events()).outcome
            if outcome.error:
                _complain(outcome.error)
            said = (outcome.sentence + of_subtasks(outcome.subtasks), outcome.warning)
            reason = "; ".join(dict.fromkeys(filter(None, said)))
            write_all(report, marshal.dumps((outcome.kind, reason[:4000])))
            if not self.cache:
                pipeline.collect()
            return outcome.status

        def become() -> int:
            os.environb.clear()
            os.environb.update(job.environment)
            words = ["--", *map(os.fsdecode, job.argv)]
            live(words, work, _complain, lambda words: self._context(words, job))

        return become

    def _context(self, words: Sequence[str], job: Job) -> Context:
        from snapcache.settings.context import Context

        context = Context(words, job.environment, self.root)
        places = Places(self.variables)
        context.places = places.with_cache_at(self.cache) if self.cache else places
        return context


def _complain(error: str) -> None:
    with suppress(OSError):
        write_all(2, own_line(f"error: {error}"))
