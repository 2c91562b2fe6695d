"""`run --verify-rate`: checks a hit with a real run before it is replayed."""

from __future__ import annotations

from snapcache.errors import SnapcacheError
from snapcache.records.key import Key
from snapcache.records.task import Task
from snapcache.settings.context import Context
from snapcache.settings.sources import Settings
from snapcache.verify.check import EQUAL, NOT_COMPARED, describe_error
from snapcache.verify.replay import remove_record, verify_record
from snapcache.verify.report import conclusion, sentence
from snapcache.verify.signals import rules_from, tidy_on_signals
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
                if check is None:
                    continue
                if check.verdict == EQUAL:
                    return warning
                if check.verdict == NOT_COMPARED:
                    return warning or f"this hit could not be verified: {check.reason}"
                remove_record(check, task.places)
                first = min(check.differences, key=lambda difference: difference.is_noise)
                warning = f"verify found that {conclusion(check)} ({sentence(first)})"
    except (SnapcacheError, StoreError, OSError) as error:
        return warning or f"this hit could not be verified: {describe_error(error)}"
