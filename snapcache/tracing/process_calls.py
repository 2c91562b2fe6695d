"""Calls that a trace can't follow, and calls that act on other processes."""

from __future__ import annotations

import errno
import os

from snapcache.host.signals import signal
from snapcache.reasons import Reason
from snapcache.tracing import syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from snapcache.tracing.recorder import Recorder
    from snapcache.tracing.tracee import ExitHook, Handler, Tracee


class ProcessCalls:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def handlers(self) -> dict[str, Handler]:
        doubt = self._recorder.doubt
        return {
            **{name: self._unfollowed(name) for name in syscalls.UNFOLLOWED},
            **dict.fromkeys(("shmget", "semget", "msgget"), self._share),
            "ioctl": self._unfollowed("a change of file attributes"),
            "ptrace": lambda t, a: doubt(Reason.UNTRACEABLE, "it uses ptrace itself"),
            "clone": lambda t, a: doubt(Reason.UNTRACEABLE, "it inspects itself, as sanitizers do"),
            "kill": lambda t, a: self._kill(t, _signed(a[1]), a[2]),
            "tkill": lambda t, a: self._kill(t, _signed(a[1]), a[2]),
            "tgkill": lambda t, a: self._kill(t, _signed(a[1]), a[3]),
            "pidfd_send_signal": self._kill_by_descriptor,
        }

    def unknown(self, tracee: Tracee, call: tuple[int, ...]) -> ExitHook:
        def on_exit(result: int) -> None:
            if result != -errno.ENOSYS:
                self._recorder.doubt(Reason.INCOMPLETE_TRACE, f"unknown syscall {call[0]}")

        return on_exit

    def _unfollowed(self, name: str) -> Handler:
        return lambda t, a: self._on_success(Reason.INCOMPLETE_TRACE, name)

    def _on_success(self, reason: Reason, detail: str) -> ExitHook:
        return lambda result: self._recorder.doubt(reason, detail) if result >= 0 else None

    def _share(self, tracee: Tracee, call: tuple[int, ...]) -> ExitHook | None:
        is_private = call[1] & 0xFFFFFFFF == 0
        return None if is_private else self._on_success(Reason.OUTSIDE_EFFECT, "System V IPC")

    def _kill_by_descriptor(self, tracee: Tracee, call: tuple[int, ...]) -> ExitHook | None:
        try:
            with open(f"/proc/{tracee.tid}/fdinfo/{_signed(call[1])}", "rb") as about:
                pid = int(about.read().split(b"\nPid:")[1].split()[0])
        except (OSError, IndexError):
            return None
        return self._kill(tracee, pid, call[2]) if pid > 0 else None

    def _kill(self, tracee: Tracee, pid: int, number: int) -> ExitHook | None:
        """A `pid` of 0 or less is a group."""
        target = abs(pid)
        other = target or os.getpgid(tracee.tid)
        if _signed(number) == signal.SIGKILL:
            self._recorder.trace.doomed.update([pid] if pid > 0 else _members(other))
        if other in self._recorder.trace.owned:
            return None

        def on_exit(result: int) -> None:
            if result >= 0:
                detail = f"a signal to process {target}"
                self._recorder.contact((other,), Reason.OUTSIDE_EFFECT, detail)

        return on_exit


def _signed(argument: int) -> int:
    return (argument & 0xFFFFFFFF ^ 1 << 31) - (1 << 31)


def _members(group: int) -> Iterator[int]:
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        try:
            if os.getpgid(pid) == group:
                yield pid
        except OSError:
            continue
