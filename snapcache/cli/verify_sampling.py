"""`run --verify-rate`: checks a hit with a real run before it is replayed."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from snapcache.cli.context import Context
from snapcache.cli.settings import Settings
from snapcache.errors import SnapcacheError
from snapcache.tasks.key import Key
from snapcache.tasks.task import Task
from snapcache.verify.check import EQUAL, NOT_COMPARED, describe_error
from snapcache.verify.replay import remove_record, verify_record
from snapcache.verify.report import conclusion, sentence
from snapcache.verify.rules import Rules
from snapcache.verify.stage import Stage
from snapcache.verify.subjects import Subject
from snapcache_store.errors import StoreError


def check_before_replay(context: Context, task: Task, key: Key) -> str:
    """Returns a warning, if any. A record that differs is removed, so that the command runs."""
    subject, warning = Subject(task, key), ""
    try:
        with tidy_on_signals(), Stage(task) as stage:
            while True:
                with task.places.open_cache() as store:
                    if (match := subject.chosen(store)) is None:
                        return warning
                check = verify_record(stage, subject, match, rules_from(Settings(context)))
                if check.verdict == EQUAL:
                    return warning
                if check.verdict == NOT_COMPARED:
                    return warning or f"this hit could not be verified: {check.reason}"
                remove_record(check, task.places)
                first = min(check.differences, key=lambda difference: difference.is_noise)
                warning = f"verify found that {conclusion(check)} ({sentence(first)})"
    except (SnapcacheError, StoreError, OSError) as error:
        return warning or f"this hit could not be verified: {describe_error(error)}"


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
