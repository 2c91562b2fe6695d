"""Reads what a C compiler read, for macros that ask for what no observation holds."""

from __future__ import annotations

import os
import re
from stat import S_ISREG

from snapcache.capture.survey import Survey
from snapcache.paths import is_within
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.roots import roots_of
from snapcache.records.task import Task
from snapcache.records.terms import Terms
from snapcache.tracing.trace import COMPILES_C, KNOWS_SOURCE_PATHS, OPENED, WRITTEN

# The system's headers ask for none, and are most of what a compiler reads.
_SYSTEM = (b"/usr/", b"/etc/")
_MACROS = rb"__(DATE__|TIME__|TIMESTAMP__|FILE__|BASE_FILE__|builtin_FILE)"
_OWN_PATH = {b"FILE__", b"BASE_FILE__", b"builtin_FILE"}


def check_sources(
    survey: Survey, task: Task, roles: int, terms: Terms, *, is_subtask: bool
) -> None:
    """Notes in `terms` why the record is bound to a root. `roles` are those of the whole run.

    Raises UncacheableError. Whoever caches a command takes its clock for no input, but has not
    said so of each compiler within another.
    """
    bound, asker, roots = list(terms.bound), "", roots_of(survey.workspace, task.environment)
    tells_date = is_subtask and not task.environment.get(b"SOURCE_DATE_EPOCH")
    texts = (
        (os.fsdecode(survey.name(path)), _text_of(path, survey))
        for path, touch in survey.touches.items()
        if touch.roles & COMPILES_C
        and touch.flags & (OPENED | WRITTEN) == OPENED
        and S_ISREG(touch.mode)
        and (not path.startswith(_SYSTEM) or is_within(path, survey.workspace))
    )
    for name, text in texts:
        asked = set(re.findall(_MACROS, text))
        _check_times(name, asked, tells_date)
        # A string may be cut into the immediates of instructions.
        if roles & KNOWS_SOURCE_PATHS and asked & _OWN_PATH:
            asker = name
        for index, root in enumerate(roots):
            if root and root in text:
                bound[index] = bound[index] or f"{name} gives that path to a compiler"
    _check_times("its command line", set(re.findall(_MACROS, b" ".join(task.argv))), tells_date)
    if asker and not bound[0]:
        terms.path_asker, bound[0] = asker, f"{asker} asks for its own path"
    terms.bound = bound[0], bound[1]


def _text_of(path: bytes, survey: Survey) -> bytes:
    is_binary = b"\0" in next(survey.pieces(path, 4096), b"")
    return b"" if is_binary else b"".join(survey.pieces(path))


def _check_times(name: str, asked: set[bytes], tells_date: bool) -> None:
    if b"TIMESTAMP__" in asked:
        raise UncacheableError(Reason.DEPENDS_ON_TIME, f"{name} asks for __TIMESTAMP__")
    if tells_date and asked & {b"DATE__", b"TIME__"}:
        how = f"{name} asks for the date; set SOURCE_DATE_EPOCH"
        raise UncacheableError(Reason.NOT_SELF_CONTAINED, how)
