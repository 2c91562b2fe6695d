"""Settles how much of what a run found at its own outputs is an input, by its tools' profiles."""

from __future__ import annotations

import os
from stat import S_ISDIR, S_ISREG

from snapcache.capture.survey import Survey
from snapcache.records.task import Task
from snapcache.tracing import trace
from snapcache.tracing.trace import CLEARED, LISTED_BY_WRITER, OPENED, STRICT, UNLINKED

# Tests run within their runner, so a file that it replaced is a report only if named like one.
_REPORT_ENDINGS = (b".xml", b".json", b".html", b".lcov", b".info")
_REPORT_WORDS = (b"report", b"junit", b"coverage", b"result", b"lcov")
_REPORT_PATHS = (b"/.coverage", b"/coverage/", b"/htmlcov/")


def settle_old_outputs(survey: Survey, task: Task) -> None:
    _count_outputs_that_may_be_sources(survey)
    _count_outputs_that_were_not_cleaned(survey)
    if not task.options.strict:
        _excuse_old_reports(survey, task)


def _excuse_old_reports(survey: Survey, task: Task) -> None:
    """A test runner asked what kind of file each was, and later replaced it unread."""
    command = b" ".join(task.argv)
    for path in survey.left:
        touch = survey.touches[path]
        if touch.roles & trace.HEEDS_SIZES or touch.flags & trace.BYTES_USED:
            continue
        name = os.path.basename(path)
        is_named = name in command or any(word in name for word in _REPORT_WORDS)
        is_report = (is_named and name.endswith(_REPORT_ENDINGS)) or any(
            part in b"/" + survey.name(path) for part in _REPORT_PATHS
        )
        is_replaced = S_ISREG(touch.mode) and touch.flags & (trace.TRUNCATED | UNLINKED)
        if is_report and is_replaced and touch.stamp.size:
            touch.flags &= ~trace.INSPECTED


def _count_outputs_that_were_not_cleaned(survey: Survey) -> None:
    """With `clean: false` in its settings, c8 adds to what it finds."""
    touches = [touch for touch in survey.touches.values() if touch.roles & trace.MAY_CLEAN]
    if not any(touch.mode and touch.flags & CLEARED for touch in touches):
        for touch in touches:
            touch.flags = touch.flags & ~(CLEARED | LISTED_BY_WRITER) | STRICT
            # Its data files have a new name in each run, so they never replace the last run's.
            if touch.flags & trace.WRITTEN and touch.flags & OPENED:
                touch.flags |= trace.SEEN


def _count_outputs_that_may_be_sources(survey: Survey) -> None:
    made = [
        touch
        for path, (mode, _) in survey.left.items()
        if S_ISDIR(mode) and (touch := survey.touches[path]).flags & LISTED_BY_WRITER
    ]
    if not made:
        return
    from snapcache.capture.tools import typescript

    for path, touch in survey.touches.items():
        if touch.flags & OPENED and S_ISREG(touch.mode) and typescript.is_settings_file(path):
            with open(survey.source(path), "rb") as file:
                settings = file.read()
            for folder in made:
                if not folder.flags & CLEARED and typescript.may_take_for_sources(
                    folder.path, path, settings
                ):
                    folder.flags &= ~LISTED_BY_WRITER
