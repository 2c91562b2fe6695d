"""Decides whether the way in which a command ended allows a record."""

from __future__ import annotations

from snapcache.host.signals import signal
from snapcache.process import launch
from snapcache.process.job import Finished
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.task import Task


def check_end(task: Task, finished: Finished, *, is_private: bool = False) -> None:
    """Raises UncacheableError unless the run ended well and was seen whole.

    With `is_private`, nobody else could write to its view of the workspace.
    """
    doubts = finished.trace.doubts if finished.trace else {}
    if is_private or task.options.fork_backend or task.options.backend != "native":
        doubts.pop(Reason.UNWATCHED.name, None)
    if Reason.UNTRACEABLE.name in doubts:
        raise UncacheableError(Reason.UNTRACEABLE, doubts[Reason.UNTRACEABLE.name])
    if finished.start_errno:
        failure = launch.describe_failure(task.argv[0], finished.start_errno)
        raise UncacheableError(Reason.NOT_STARTED, failure)
    if finished.timed_out:
        raise UncacheableError(Reason.TIMED_OUT, f"{task.options.timeout:g} s")
    if finished.interruption:
        raise UncacheableError(Reason.INTERRUPTED, finished.interruption)
    if finished.status:
        raise UncacheableError(Reason.FAILED, _describe_status(finished.status))
    if finished.trace and finished.trace.was_signalled and not finished.leftover:
        raise UncacheableError(Reason.SIGNALLED)
    if finished.leftover:
        raise UncacheableError(Reason.LEFTOVER, finished.leftover)
    for name, detail in doubts.items():
        if name != Reason.NETWORK.name or not task.options.allow_network:
            hint = _network_hint(task) if name == Reason.NETWORK.name else ""
            raise UncacheableError(Reason[name], detail + hint)


def _network_hint(task: Task) -> str:
    from snapcache.capture.tools.names import profiles_of

    words = b" ".join(task.argv).split()
    return next((p.network_hint for w in words for p, _ in profiles_of([w]) if p.network_hint), "")


def _describe_status(status: int) -> str:
    return (
        f"exit code {status}" if status > 0 else f"signal {-status} ({signal.strsignal(-status)})"
    )
