"""Keeps a named fork's baseline up to date. Every command in the fork loads this."""

from __future__ import annotations

from snapcache.backends.baseline import Baseline
from snapcache.forks.named.base_times import STOPPED, BaseTimes, known_listing
from snapcache.forks.private_backend import OVERLAY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from snapcache.backends.contract import Difference
    from snapcache.backends.stack import Stack
    from snapcache.forks.named.home import Home
    from snapcache.forks.private_backend import Private


def note_bases(home: Home, backend: Private, beneath: Stack) -> None:
    """Call before and after each command: the workspace may not keep what the fork began with."""
    if backend.name == OVERLAY:
        noted_baseline(home, backend, beneath, backend.differences(beneath.hidden))
        return
    from snapcache.backends.copy.backend import Copy

    if isinstance(backend, Copy) and backend.is_new:
        baseline = noted_baseline(home, backend, beneath, ())
        baseline.note_copy(backend.sources())
        baseline.save()
        backend.is_new = False


def noted_baseline(
    home: Home, backend: Private, beneath: Stack, differences: Sequence[Difference]
) -> Baseline:
    times = BaseTimes(home.path, home.state)
    changed = {path for layer in beneath.layers for path in layer.changed}

    def since_ns(path: bytes) -> int:
        """The fork has never seen a later edit of a file that its setup changed."""
        is_frozen = path in changed and "began_ns" in home.state
        return int(home.state["began_ns"]) if is_frozen else times.since_ns(path)

    baseline = Baseline(beneath, since_ns, lambda: known_listing(home.path), home.path)
    if backend.name == OVERLAY and STOPPED not in home.state:
        baseline.keep_only(differences)
        if any(baseline.get(path) is None for path, _ in differences):
            times.note_upper()
    # An earlier release listed the setup's files that it had put in the workspace.
    baseline.note(differences, set(home.state.get("applied", ())))
    baseline.save()
    return baseline
