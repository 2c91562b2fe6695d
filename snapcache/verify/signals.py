"""What both `verify` and `run --verify-rate` need round a check."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from snapcache.settings.sources import Settings
from snapcache.verify.rules import Rules


def rules_from(
    settings: Settings, normalize: Iterable[tuple[str, str]] = (), ignore: Iterable[str] = ()
) -> Rules:
    return Rules([*settings["verify.normalize"], *normalize], [*settings["verify.ignore"], *ignore])


class _Signalled(BaseException):
    pass


@contextmanager
def tidy_on_signals() -> Iterator[None]:
    """Die by SIGTERM or SIGHUP only once the copies and the processes are gone."""
    owner = os.getpid()

    def unwind(number: int, _: object) -> None:
        if os.getpid() == owner:
            raise _Signalled(number)

    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, unwind)
    try:
        yield
    except _Signalled as signalled:
        signal.signal(signalled.args[0], signal.SIG_DFL)
        signal.raise_signal(signalled.args[0])
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
