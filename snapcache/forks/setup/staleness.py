"""Decides which observations make a setup stale: fewer than for `run`, and some of another kind."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from stat import S_IFMT, S_IFREG, S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from snapcache.backends.stack import Stack
from snapcache.capture.observations import observations_of
from snapcache.capture.survey import Survey
from snapcache.capture.tools import installers, packages, plug_and_play
from snapcache.forks.installer_caches import temporary_folders
from snapcache.forks.setup.steps import Installed
from snapcache.paths import is_within
from snapcache.records import record as kinds
from snapcache.records.matching import counted_entries, listing_observation
from snapcache.records.record import Observation
from snapcache.records.task import Task
from snapcache.tracing import trace
from snapcache.tracing.listings import read_listing
from snapcache_store.digest import digest_file

# Roles of a program in a setup, clear of those that the policy gives out.
_SETS_GIT_OPTION = 1 << 58
_INSTALLS_PYTHON = 1 << 59
_FINDS_PACKAGES = 1 << 60
_MAY_USE_ANY_NAME = 1 << 61
_OWN_ROLES = _SETS_GIT_OPTION | _INSTALLS_PYTHON | _FINDS_PACKAGES | _MAY_USE_ANY_NAME
_WILDCARD = re.compile(rb"[*?{]")
_WRITTEN_WHOLE = trace.TRUNCATED | trace.RENAMED_OVER | trace.MADE_EXCLUSIVELY


def with_listing_roles(
    classify: Callable[[Sequence[bytes]], int],
) -> Callable[[Sequence[bytes]], int]:
    def classify_installers(argv: Sequence[bytes]) -> int:
        words = " ".join(os.fsdecode(word).replace(" ", "_") for word in argv[:8])
        if re.fullmatch(installers.PYTHON_INSTALLERS, words):
            return classify(argv) | _INSTALLS_PYTHON
        if re.fullmatch(installers.GIT_OPTION_SETTERS, words):
            return classify(argv) | _SETS_GIT_OPTION
        is_finder = re.fullmatch(installers.PACKAGE_FINDERS, words)
        return classify(argv) | (_FINDS_PACKAGES if is_finder else _MAY_USE_ANY_NAME)

    return classify_installers


def traced_observations(
    survey: Survey, task: Task, made: Collection[bytes], changed: Collection[bytes]
) -> list[Observation]:
    """`own_observations` has those of the paths that it `made` or `changed`."""
    written = {path for path in survey.left if not is_within(path, survey.workspace)}
    written_in = {os.path.dirname(path) for path in written}
    patterns = list(_package_patterns(survey))
    found: list[Observation] = []
    for observation in observations_of(survey):
        path, kind = observation.path, observation.kind
        if (
            path in written
            or path in made
            or path in changed
            or (kind == kinds.LISTING and path in written_in)
        ):
            continue
        if kind == kinds.LISTING and path[:1] != b"/":
            found += _listing(observation, survey, task, made, patterns)
        elif path == b".git/HEAD" and kind == kinds.FILE and _is_only_validated(path, survey):
            found.append(Observation(path, kinds.KIND, S_IFREG))
        else:
            found.append(Observation(path, kind, observation.mode, observation.value))
    return found + [_as_left(path, survey) for path in outside_writes(survey, task)]


def own_observations(
    installed: Installed, written: Iterable[bytes], beneath: Stack, blind: Container[bytes]
) -> Iterator[Observation]:
    """Of the workspace's paths that it wrote. Those in `blind` it emptied without a look.

    A new path may be there already, from --materialize.
    """
    for path in installed.made:
        yield Observation(path, kinds.ABSENT, is_own=True)
    for path in installed.unlayered:
        if found := beneath.find(path):
            yield Observation(path, kinds.KIND, S_IFMT(os.lstat(found).st_mode))
    for path in written:
        if not (found := beneath.find(path)):
            continue
        mode = os.lstat(found).st_mode
        if S_ISDIR(mode):
            yield Observation(path, kinds.FOLDER, S_IMODE(mode))
            yield listing_observation(path, read_listing(found), ())
        elif S_ISREG(mode) and path in blind and path in installed.changed:
            yield Observation(path, kinds.TRUNCATABLE, S_IMODE(mode))
        else:
            yield _as_it_is(path, found, mode, with_content=True)


def archive_observations(
    layered: Iterable[bytes], view: bytes, workspace: bytes
) -> Iterator[Observation]:
    """Plug'n'Play loads packages from Yarn's cache, so that must still have them."""
    for path in layered:
        folder, name = os.path.split(path)
        if name in plug_and_play.MAPS and os.path.isfile(view + b"/" + path):
            with open(view + b"/" + path, "rb") as file:
                archives = plug_and_play.archives_in(file.read(), os.path.join(workspace, folder))
            for archive in sorted(archives):
                if not is_within(archive, workspace) and os.path.isfile(archive):
                    yield Observation(archive, kinds.KIND, S_IFREG)


def blind_writes(survey: Survey) -> set[bytes]:
    return {
        survey.name(path)
        for path, touch in survey.touches.items()
        if touch.flags & (trace.TRUNCATED | trace.SEEN) == trace.TRUNCATED
    }


def outside_writes(survey: Survey, task: Task) -> list[bytes]:
    """But for temporary files under names that the setup made up."""
    temporary = temporary_folders(task.environment)
    litter: set[bytes] = set()
    paths = []
    for path in survey.left:
        folder = os.path.dirname(path)
        is_made_up = folder in temporary and survey.touches[path].flags & trace.MADE_EXCLUSIVELY
        if is_made_up or folder in litter:
            litter.add(path)
        elif not is_within(path, survey.workspace):
            paths.append(path)
    return paths


def _is_only_validated(head: bytes, survey: Survey) -> bool:
    """Otherwise husky's install would run again on every branch."""
    readers = survey.touches[survey.workspace + b"/" + head].roles
    return readers & _OWN_ROLES == _SETS_GIT_OPTION


def _as_left(path: bytes, survey: Survey) -> Observation:
    """No snapshot holds it, so the setup has to run again once it is gone."""
    mode = survey.left[path].mode
    if not mode:
        return Observation(path, kinds.ABSENT)
    # What was only appended to is a log.
    is_whole = S_ISREG(mode) and bool(survey.touches[path].flags & _WRITTEN_WHOLE)
    return _as_it_is(path, path, mode, with_content=is_whole)


def _as_it_is(path: bytes, place: bytes, mode: int, *, with_content: bool) -> Observation:
    if S_ISLNK(mode):
        return Observation(path, kinds.LINK, None, os.readlink(place))
    if S_ISREG(mode) and with_content:
        return Observation(path, kinds.FILE, S_IMODE(mode), digest_file(place))
    return Observation(path, kinds.KIND, S_IFMT(mode))


def _listing(
    observation: Observation,
    survey: Survey,
    task: Task,
    made: Collection[bytes],
    patterns: Sequence[bytes],
) -> Iterator[Observation]:
    name, (joined, uncounted) = observation.path, observation.value
    prefix = b"" if name == b"." else name + b"/"
    folder = survey.touches[(survey.workspace + b"/" + prefix).rstrip(b"/")]
    assert folder.listing is not None
    roles, entries = folder.listing.roles, list(filter(None, joined.split(b"/")))
    # .git is a folder in a clone, and a file in a worktree.
    uncounted = {
        *uncounted,
        b".git",
        *(name.rpartition(b"/")[2] for name in installers.OUTPUT_NAMES),
    }
    uncounted.update(path[len(prefix) :] for path in made if os.path.dirname(path) == prefix[:-1])
    used = [
        (entry[1:], child)
        for entry in counted_entries(entries, uncounted)
        if (child := survey.touches.get(folder.path + b"/" + entry[1:]))
    ]
    chose_a_file = any(
        not S_ISDIR(child.mode)
        and child.flags & trace.INSPECTED
        and child.roles & roles & (_FINDS_PACKAGES | _INSTALLS_PYTHON)
        and not re.fullmatch(installers.NAMED_FILES, os.fsdecode(entry))
        for entry, child in used
    )
    if not roles & _MAY_USE_ANY_NAME and not chose_a_file:
        if roles & _FINDS_PACKAGES:
            uncounted.add(kinds.ONLY_FOLDERS)
            for manifest in installers.MANIFESTS:
                if manifest not in {entry[1:] for entry in entries}:
                    yield Observation(prefix + manifest, kinds.ABSENT)
            if b"fpackage.json" in entries and not _may_gain_package(prefix, patterns):
                return
        elif name == task.relative_folder:
            return
    yield listing_observation(name, entries, uncounted)


def _package_patterns(survey: Survey) -> Iterator[bytes]:
    """Whatever looks like a monorepo's glob. One too many only makes a setup stale sooner."""
    for path, touch in survey.touches.items():
        folder, name = os.path.split(survey.name(path))
        if folder[:1] != b"/" and name in packages.MONOREPO_FILES and S_ISREG(touch.mode):
            with open(survey.source(path), "rb") as file:
                words = packages.workspace_words(name, file.read())
            for word in filter(_WILDCARD.search, words):
                yield os.path.normpath(os.path.join(folder, word.lstrip(b"[!")))


def _may_gain_package(prefix: bytes, patterns: Sequence[bytes]) -> bool:
    """Whether a new folder under this prefix could match one of the globs."""
    depth = prefix.count(b"/")
    for pattern in patterns:
        names = pattern.split(b"/")
        is_reached = len(names) > depth and _WILDCARD.search(b"".join(names[: depth + 1]))
        if is_reached or b"**" in pattern or b"{" in pattern:
            return True
    return False
