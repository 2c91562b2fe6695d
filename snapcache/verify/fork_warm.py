"""The third equivalence: a fork of a warm snapshot equals a cold install."""

from __future__ import annotations

import os
from typing import NamedTuple

from snapcache.engine.command.key import key_of
from snapcache.engine.events import Events
from snapcache.engine.jobs import job_for
from snapcache.forks.fork import Fork
from snapcache.forks.installer_caches import adjusted_environment
from snapcache.forks.recipe import Recipe
from snapcache.forks.setup.preparation import checked_recipe
from snapcache.forks.setup.steps import step_task
from snapcache.process.descriptors import NULL, PIPE
from snapcache.records.outcome import HIT, UNCACHED
from snapcache.records.task import Options, Task
from snapcache.verify import check as kinds
from snapcache.verify.check import CannotCompareError, Check
from snapcache.verify.comparing import Comparison
from snapcache.verify.dependencies import dependencies_in
from snapcache.verify.excerpts import last_lines
from snapcache.verify.installer_noise import TIME_RULES, excuse_timed_file
from snapcache.verify.judging import judge
from snapcache.verify.plain import run_plainly, timed_out
from snapcache.verify.result import Result, Tree
from snapcache.verify.rules import Rules
from snapcache.verify.stage import Stage
from snapcache.verify.streams import Streams, streams_of
from snapcache_store.files import remove_tree

_SETUP_STREAMS = Streams(NULL, PIPE, PIPE, joined=True)


class _Forked(NamedTuple):
    """What a child saw of a fork. `failure` is why there is no snapshot."""

    failure: str
    status: int
    backend: str
    # The names of the steps' records, and those of them that are new.
    records: list[bytes]
    made: list[bytes]
    outputs: list[bytes]
    warnings: list[str]
    seen_at: bytes
    tree: Tree


def verify_fork(task: Task, recipe: Recipe, rules: Rules) -> Check:
    """With no command it compares the installs alone. A missing snapshot is made first."""
    recipe = checked_recipe(recipe, task)
    setup = list(map(os.fsdecode, recipe.setup))
    check = Check(kinds.FORK_WARM, task.argv, task.relative_folder, setup, recipe.backend)
    with Stage(task) as stage, check.attempted():
        sides = _Sides(stage, task, recipe)
        try:
            cached = sides.warm(check)
            # An installer links files to its store, and a snapshot holds no hard links.
            comparison = Comparison(
                "the fork",
                stage.start,
                rules,
                more_rules=[*sides.path_rules, *TIME_RULES],
                excuse=excuse_timed_file,
                hard_links=False,
            )
            judge(check, comparison, cached, sides.cold)
            check.notes += stage.notes()
        finally:
            sides.withdraw(check)
    return check


class _Sides:
    def __init__(self, stage: Stage, task: Task, recipe: Recipe) -> None:
        self._stage = stage
        self._task = task
        self._streams = streams_of(key_of(task))
        self._recipe = Recipe()
        self._recipe.setup = list(map(stage.moved, recipe.setup))
        self._recipe.setup_folder = stage.moved(recipe.setup_folder)
        self._recipe.setup_options, self._recipe.backend = recipe.setup_options, recipe.backend
        self._forks: list[_Forked] = []
        self.path_rules = stage.rules

    def warm(self, check: Check) -> Result:
        self._stage.reset()
        installed, _ = self._fork(_SETUP_STREAMS, with_command=False)
        check.backend, check.record = installed.backend, installed.records[-1]
        check.recorded = bool(installed.made)
        result = _installed(installed.tree)
        if self._task.argv:
            ran, result.streams = self._fork(self._streams, with_command=True)
            if ran.made:
                raise CannotCompareError(
                    "the setup missed again at once, or its snapshot was evicted; `fork` says why"
                )
            result.status, result.tree = ran.status, ran.tree
        check.notes += dict.fromkeys(text for fork in self._forks for text in fork.warnings)
        if self._stage.obstacle and installed.made:
            check.notes.append("a snapshot that is bound to the workspace's path was not checked")
        return result

    def cold(self) -> Result:
        stage, task = self._stage, self._task
        stage.reset()
        for output in self._forks[0].outputs:
            path = stage.copy + b"/" + output
            if _is_reached_through_no_link(path, stage.copy):
                remove_tree(path)
        # The copy is a mount too, across which pnpm would move its store into the workspace.
        plain = stage.placed(task)
        plain.environment = adjusted_environment(plain, self._recipe.setup)
        installer = plain.with_options(Options.from_stored(self._recipe.setup_options))
        for line in self._recipe.setup:
            self._install(step_task(installer, line, self._recipe.setup_folder))
        result = _installed(stage.read())
        if task.argv:
            job = job_for(plain)
            result.status, result.streams = stage.call(lambda: run_plainly(job), self._streams)
            result.tree = stage.read()
        return result

    def withdraw(self, check: Check) -> None:
        """Remove a wrong snapshot, and one that verify made and that `fork` should not get."""
        if check.verdict == kinds.WRONG:
            names = self._forks[0].records
        elif check.verdict != kinds.EQUAL or self._stage.obstacle:
            names = [name for fork in self._forks for name in fork.made]
        else:
            return
        if names:
            with self._task.places.open_cache() as store:
                store.refs.delete(names)
            check.removed = True

    def _install(self, step: Task) -> None:
        status, files = self._stage.call(lambda: run_plainly(job_for(step)), _SETUP_STREAMS)
        if status:
            reason = f"the cold install failed at `{os.fsdecode(step.argv[-1])}`"
            raise CannotCompareError(reason, last_lines(files.values()))

    def _fork(self, streams: Streams, *, with_command: bool) -> tuple[_Forked, dict[str, bytes]]:
        task = self._stage.placed(self._task)
        task.argv = task.argv if with_command else ()
        forked, files = self._stage.call(lambda: self._look_at_fork(task), streams)
        self._forks.append(forked)
        if forked.failure:
            lines = last_lines(files.values()) if forked.status else ()
            raise CannotCompareError(f"no snapshot can be made: {forked.failure}", lines)
        if forked.seen_at != self._stage.seen_at:
            self.path_rules.append(self._stage.rule_for_copy(forked.seen_at))
        return forked, dict(files)

    def _look_at_fork(self, task: Task) -> _Forked:
        events = Events()
        with Fork(task, self._recipe, events) as fork:
            outcome = fork.run()
            if outcome.timed_out:
                raise timed_out(job_for(task))
            stored = [step.outcome for step in outcome.steps if step.outcome.record_name]
            has_failed = outcome.kind == UNCACHED or fork.backend is None
            return _Forked(
                outcome.error or outcome.sentence if has_failed else "",
                outcome.status,
                outcome.backend,
                [each.record_name for each in stored],
                [each.record_name for each in stored if each.kind != HIT],
                [path for step in outcome.steps for path in step.installed.outputs],
                events.warnings,
                fork.backend.seen_at if fork.backend else b"",
                self._stage.read(fork.backend.view) if fork.backend and not has_failed else {},
            )


def _installed(tree: Tree) -> Result:
    return Result(tree, installed=tree, dependencies=dependencies_in(tree))


def _is_reached_through_no_link(path: bytes, root: bytes) -> bool:
    folder = os.path.dirname(path)
    return os.path.realpath(folder) == os.path.realpath(root) + folder[len(root) :]
