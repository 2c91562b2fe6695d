"""Calls a function of ours in a child process that sees a backend's mounts."""

from __future__ import annotations

import os
import signal

from snapcache.errors import SnapcacheError, UnavailableError
from snapcache.process import messages
from snapcache.process.supervisor import FORWARDED_SIGNALS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_SENT_BY_KERNEL = 0x80


def call_in_mounts(
    function: Callable[[], Any], enter: Callable[[], None], entered: Callable[[int], None]
) -> Any:
    """`enter` and `entered` are as for Execution. The result must be small, and fit for marshal."""
    reports, report_writer = os.pipe()
    answer_reader, go_ahead = os.pipe()
    awaited = {*FORWARDED_SIGNALS, signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child = os.fork()
    if child == 0:
        try:
            os.close(go_ahead)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            _serve(function, enter, report_writer, answer_reader)
        finally:
            os._exit(0)
    try:
        os.close(report_writer)
        os.close(answer_reader)
        try:
            message = messages.receive(reports)
            if message and message[0] == messages.ENTERED:
                entered(child)
                os.write(go_ahead, b".")
                message = None
        finally:
            os.close(go_ahead)
            _await(child, awaited)
        os.set_blocking(reports, False)
        try:
            kind, payload = message or messages.receive(reports) or (None, None)
        except BlockingIOError:
            kind = None
    finally:
        os.close(reports)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if kind == messages.UNAVAILABLE:
        raise UnavailableError(payload)
    if kind != messages.DONE:
        raise SnapcacheError(payload if kind else "the fork's process was stopped; run it again")
    return payload


def _serve(
    function: Callable[[], Any], enter: Callable[[], None], reports: int, go_ahead: int
) -> None:
    from snapcache.host import kernel

    try:
        enter()
    except UnavailableError as error:
        messages.send(reports, messages.UNAVAILABLE, str(error))
        return
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    messages.send(reports, messages.ENTERED)
    if os.read(go_ahead, 1):
        try:
            messages.send(reports, messages.DONE, function())
        except (SnapcacheError, OSError) as error:
            messages.send(reports, messages.DENIED, str(error))


def _await(child: int, awaited: set[signal.Signals]) -> None:
    while not os.waitpid(child, os.WNOHANG)[0]:
        got = signal.sigwaitinfo(awaited)
        # What the terminal sends has reached the child too.
        if got.si_signo != signal.SIGCHLD and got.si_code != _SENT_BY_KERNEL:
            os.kill(child, got.si_signo)
