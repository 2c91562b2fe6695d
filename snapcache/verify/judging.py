"""Tells a wrong cache from a nondeterministic command, by a second real run."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence

from snapcache.verify import check as kinds
from snapcache.verify.check import Check, Difference
from snapcache.verify.comparing import Comparison
from snapcache.verify.result import Result
from snapcache.verify.suggesting import suggest_rules

# time(2) and files' stamps lag behind the precise clock by up to a tick.
_CLOCK_LAG_SECONDS = 0.02


def judge(
    check: Check,
    comparison: Comparison,
    cached: Result,
    run_really: Callable[[], Result],
    recorded_at: float | None = None,
) -> None:
    """Fills in the check's verdict, and all that goes with it.

    `recorded_at` is when the command behind `cached` ran, if not just now.
    """
    _wait_for_second_after(recorded_at or time.time())
    real = run_really()
    ended = time.time()
    check.paths_compared = len(real.tree.keys() | cached.tree.keys()) - 1
    check.dependencies = dict(real.dependencies)
    check.differences = comparison.differences(real, cached)
    check.fired = {rule: list(places) for rule, places in comparison.fired.items()}
    if not check.differences:
        check.verdict = kinds.EQUAL
        return
    _wait_for_second_after(ended)
    _mark_noise(check.differences, comparison.differences(real, run_really()))
    is_all_noise = all(difference.is_noise for difference in check.differences)
    check.verdict = kinds.NONDETERMINISTIC if is_all_noise else kinds.WRONG
    check.suggestions = suggest_rules([each for each in check.differences if each.is_noise])


def _mark_noise(differences: Sequence[Difference], between_real_runs: Sequence[Difference]) -> None:
    unstable = {(each.kind, each.path) for each in between_real_runs}
    comes_and_goes = {each.path for each in between_real_runs if each.kind in kinds.PRESENCE}
    # A name made up by the recorded run is in neither real run; they make up their own.
    has_made_up_names = set(map(os.path.dirname, comes_and_goes))
    for each in differences:
        each.is_noise = (
            (each.kind, each.path) in unstable
            or (each.kind != kinds.DEPENDENCY and each.path in comes_and_goes)
            or (each.kind == kinds.EXTRA and os.path.dirname(each.path) in has_made_up_names)
        )


def _wait_for_second_after(moment: float) -> None:
    """Two runs within one second would hide that a command tells the time."""
    time.sleep(min(max(int(moment) + 1 + _CLOCK_LAG_SECONDS - time.time(), 0), 1.1))
