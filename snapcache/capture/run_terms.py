"""Works out a record's terms: what it depends on beside its observations."""

from __future__ import annotations

import os
from collections.abc import Iterator
from stat import S_ISREG

from snapcache.capture.survey import Survey
from snapcache.capture.tools import bytecode
from snapcache.capture.tools.catalog import gathered
from snapcache.paths import is_within
from snapcache.records.contents import log_of, outputs_of
from snapcache.records.key import STDIN_FILE, WIDTHS, Key, descriptor_name
from snapcache.records.record import FILE, WRITES, Record
from snapcache.records.roots import has_word
from snapcache.records.task import Task
from snapcache.records.terms import EVERY_VARIABLE, Terms
from snapcache.tracing import trace
from snapcache_store.blobs import Blobs

# A shorter value, such as main or 1, turns up in any output by chance.
_SHORTEST_TELLING_VALUE = 6
_BLOCK = 4096


def run_roles(survey: Survey) -> int:
    top = survey.trace.touches.get(survey.workspace)
    return top.roles & trace.ROLES_OF_THE_RUN if top else 0


def compiler_terms(survey: Survey, task: Task, *, is_subtask: bool) -> Terms:
    """Those that come of what compilers were given. Raises UncacheableError."""
    terms, roles = Terms(), run_roles(survey)
    hidden = "a compiler was given that path, or -g without -ffile-prefix-map"
    terms.bound = (
        hidden if roles & trace.HIDES_WORKSPACE else "",
        hidden if roles & trace.HIDES_HOME else "",
    )
    if any(touch.roles & trace.COMPILES_C for touch in survey.touches.values()):
        from snapcache.capture.c_sources import check_sources

        check_sources(survey, task, roles, terms, is_subtask=is_subtask)
    return terms


def complete_terms(
    terms: Terms, task: Task, key: Key, survey: Survey, record: Record, blobs: Blobs
) -> None:
    """Adds all the others, but for its streams."""
    roles = run_roles(survey)
    terms.roots, terms.volatile = (task.workspace, task.roots.home), key.volatile
    if roles & trace.LISTS_VARIABLES:
        terms.known = (EVERY_VARIABLE,)
    elif key.volatile:
        terms.known = _variables_shown(task, key, record, blobs)
    terms.ci_detectors = _ci_detectors(record)
    terms.is_exact = bool(roles & trace.MEASURES_BYTES) or _has_measured_a_root(task, survey)
    locked = (path for path, touch in survey.touches.items() if touch.flags & trace.LOCKED)
    terms.locks = tuple(map(survey.name, locked))
    files = [change for change in record.changes if change.action in WRITES]
    terms.depfiles = tuple(row.path for row in files if row.path.endswith(gathered("depfiles")))
    terms.sparse = tuple(
        row.path for row in files if row.size > _BLOCK and _has_holes(row.path, survey)
    )
    modules = {os.path.dirname(row.path) for row in files if row.path.endswith(bytecode.SOURCE)}
    terms.bytecode = tuple(os.path.join(folder, bytecode.FOLDER) for folder in sorted(modules))


def streams_used(task: Task, key: Key, run: trace.Trace | None) -> dict[str, bytes]:
    """Without a trace, all of them."""
    unseen = {*trace.LOW_DESCRIPTORS, *_descriptors_named(task)}
    names = {name for name in map(descriptor_name, unseen) if name not in key.streams}
    if run is None:
        names |= key.streams.keys() - {STDIN_FILE}
    else:
        names |= {*map(descriptor_name, run.asked), *(WIDTHS if run.has_asked_width else ())}
    return {name: key.streams.get(name, b"") for name in sorted(names)}


def _descriptors_named(task: Task) -> Iterator[int]:
    """As in `--status-fd 12` and TRACE_FD=12."""
    before = (b"", *task.argv)
    given = (*zip(before, task.argv, strict=False), *task.environment.items())
    for name, value in given:
        number = value.rpartition(b"=")[2]
        if number.isdigit() and len(number) < 5 and b"fd" in (name + value).lower():
            yield int(number)


def _variables_shown(task: Task, key: Key, record: Record, blobs: Blobs) -> tuple[str, ...]:
    """Those whose values stand in its text. A root is no secret of any one variable."""
    values = {name: task.environment[os.fsencode(name[1:])] for name in key.volatile}
    unseen = {
        value
        for value in values.values()
        if len(value) >= _SHORTEST_TELLING_VALUE and value not in task.roots
    }
    sought, overlap = set(unseen), max(map(len, unseen), default=0)
    for pieces in (*(each for _, each in outputs_of(record, blobs)), log_of(record, blobs)):
        window = b""
        for piece in pieces if unseen else ():
            # A value gets into a program through a text that was compiled.
            if not window and piece.startswith((b"\x7fELF", b"!<arch>")):
                break
            window = window[-overlap:] + piece
            unseen -= {value for value in unseen if value in window and has_word([window], value)}
    return tuple(sorted(name for name, value in values.items() if value in sought - unseen))


def _ci_detectors(record: Record) -> tuple[bytes, ...]:
    paths = [b"/%s\0" % row.path for row in record.observations if row.kind == FILE]
    joined = b"".join(paths)
    markers = [marker for marker in gathered("ci_detectors") if marker in joined]
    return tuple(sorted({path[1:-1] for marker in markers for path in paths if marker in path}))


def _has_measured_a_root(task: Task, survey: Survey) -> bool:
    roots = [root for root in (survey.workspace, task.roots.home) if root]
    for path, touch in survey.touches.items():
        if (
            touch.roles & trace.MEASURES_FILES
            and S_ISREG(touch.mode)
            and touch.flags & (trace.INSPECTED | trace.EXECUTED) == trace.INSPECTED
        ):
            for piece in survey.pieces(path) if is_within(path, survey.workspace) else ():
                if b"\0" in piece:
                    break
                if any(root in piece for root in roots):
                    return True
    return False


def _has_holes(name: bytes, survey: Survey) -> bool:
    status = os.lstat(survey.source(os.path.join(survey.workspace, name)))
    return S_ISREG(status.st_mode) and status.st_blocks * 512 < status.st_size
