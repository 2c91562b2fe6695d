"""Holds back the signals that would end the process, until a write can stop safely."""

from __future__ import annotations

from snapcache.host.signals import signal
from snapcache.writing.errors import WriteError

# These end no process, or report a fault of its own, which must not be blocked.
_PASSED = ("CHLD", "CONT", "URG", "WINCH", "TSTP", "TTIN", "TTOU", "STOP", "KILL", "INFO")
_FAULTS = ("SEGV", "BUS", "FPE", "ILL")


class HeldSignals:
    """A `with` block, which may be nested. A signal that nobody has asked for comes at its end."""

    def __enter__(self) -> HeldSignals:
        spared = {getattr(signal, "SIG" + name, 0) for name in _PASSED + _FAULTS}
        self._held = {
            number
            for number in signal.valid_signals() - spared
            if signal.getsignal(number) != signal.SIG_IGN
        }
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._held)
        return self

    def __exit__(self, *_: object) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def check(self) -> None:
        """Raises a WriteError that has the process die by the signal, if one has come."""
        if pending := self._held.intersection(signal.sigpending()):
            for number in pending:
                signal.sigwait([number])
            raise WriteError(f"signal {number}: {signal.strsignal(number)}", signal_number=number)
