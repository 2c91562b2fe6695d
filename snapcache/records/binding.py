"""Decides whether a record whose observations hold is bound to the roots that it was made with."""

from __future__ import annotations

import os

from snapcache.paths import is_within
from snapcache.records import record as kinds
from snapcache.records.contents import COMPRESSED, inputs_of, log_of, outputs_of, peeked
from snapcache.records.depfiles import moved_depfile
from snapcache.records.log import read_log, with_roots_moved
from snapcache.records.matching import failing
from snapcache.records.relocation import (
    parents,
    placed_by_workspace,
    split_at_parent,
    with_home_moved,
)
from snapcache.records.roots import NOWHERE, Roots, has_trace, has_word
from snapcache.records.terms import roots_in, terms_of
from snapcache_store.digest import digest_bytes
from snapcache_store.errors import StoreError
from snapcache_store.packing import pack
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.records.disk import Disk
    from snapcache.records.record import Record
    from snapcache_store.blobs import Blobs
    from snapcache_store.store import Store

# A shorter folder name turns up in any binary by chance.
_SHORTEST_TELLING_NAME = 3
_LONGEST_IN_SHEBANG = 127 - len("#!/.venv/bin/python3.11")
_PLAIN = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
_VERDICTS = b"binding/"
# Contents that were searched in vain, each with the root. Hundreds of subtasks share one compiler.
_free_of_root: set[tuple[bytes, bytes]] = set()


def binding(store: Store, name: bytes, record: Record, disk: Disk, new: Roots) -> str:
    """Why it can't serve this checkout; empty if it can."""
    old, here = roots_in(record), with_home_moved(record, new)
    if any(path[:1] == b"/" and is_within(path, new.workspace) for path, *_ in here.observations):
        return "it names this checkout by its path"
    if verdict := _known_at_capture(record, old, new):
        return verdict
    neighbours = _neighbours(record, disk)
    texts = [row for row in here.observations if row.kind in (kinds.FILE, kinds.LINK)]
    # These mention the new roots. In a copy of the old checkout they would mention the old ones.
    moved = {row.path for row in failing(texts, disk)}
    question = digest_bytes(pack((name, tuple(new), neighbours, sorted(moved))))
    ref_name = _VERDICTS + question.hex().encode()
    if known := store.refs.get(ref_name):
        return os.fsdecode(known.note)
    # A setup's files were searched when it ran.
    is_layered = terms_of(record).is_layered
    paths = [] if is_layered else [*old.left_for(new), *neighbours]
    verdict = _output_with_root(store.blobs, record, paths, new)
    verdict = verdict or _input_with_root(here, disk, old, new, moved)
    for folder, counterpart in zip(
        map(os.path.basename, old), map(os.path.basename, new), strict=True
    ):
        if not verdict and not is_layered and counterpart and folder != counterpart:
            verdict = _holder_of_name(store.blobs, here, disk, folder)
    try:
        store.refs.set(ref_name, Ref(note=os.fsencode(verdict)))
    except StoreError:
        pass
    return verdict


def _known_at_capture(record: Record, old: Roots, new: Roots) -> str:
    terms = terms_of(record)
    # Whether a mention of `__FILE__` counts is decided last, since that costs most.
    bound = ("" if terms.path_asker else terms.bound[0], terms.bound[1])
    for root, verdict in zip(old, bound, strict=True):
        if root in old.left_for(new) and verdict:
            return verdict
    if terms.name_holder and os.path.basename(old.workspace) != os.path.basename(new.workspace):
        return terms.name_holder
    if terms.is_layered and record.details.get("holders") and not _can_stand_in(old, new):
        return "a script would quote one of the two paths"
    for path, action, _, text, _ in record.changes:
        if action == kinds.MAKE_LINK and old.home:
            target = os.path.normpath(os.path.join(old.workspace, os.path.dirname(path), text))
            if is_within(target, old.home) and not is_within(target, old.workspace):
                return f"{os.fsdecode(path)} leads into that home folder"
    is_named = any(old.moved(word, new) != word for word in record.argv)
    return (
        "its command names that path"
        if old.workspace == b"/" or (is_named and terms.is_exact)
        else ""
    )


def _can_stand_in(old: Roots, new: Roots) -> bool:
    """Installers write a path with odd characters, or too long for a `#!` line, in other ways."""
    paths = (*old.left_for(new), *new.left_for(old))
    return all(
        len(path) < _LONGEST_IN_SHEBANG and not path.translate(None, _PLAIN) for path in paths
    )


def _neighbours(record: Record, disk: Disk) -> list[bytes]:
    """What it used beside its workspace's parents, where this checkout has a counterpart."""
    old, new = parents(record.workspace), parents(disk.workspace)
    levels = {folder: level for level, folder in enumerate(old)}
    found = set()
    for path, kind, *_ in placed_by_workspace(record):
        folder, rest = split_at_parent(path, levels, record.workspace)
        if kind != kinds.ABSENT and 0 < levels[folder] < len(new) and folder not in new:
            found.add((folder, rest.partition(b"/")[0]))
    return sorted(
        folder + b"/" + name
        for folder, name in found
        if name and disk.status(new[levels[folder]] + b"/" + name)
    )


def _output_with_root(blobs: Blobs, record: Record, paths: list[bytes], new: Roots) -> str:
    old, depfiles = roots_in(record), terms_of(record).depfiles
    for path in paths:
        for output, stream in outputs_of(record, blobs):
            first, pieces = peeked(stream)
            if first.startswith(COMPRESSED):
                return f"{os.fsdecode(output)} is compressed, and may hold that path"
            if output in depfiles:
                text = b"".join(pieces)
                can_move = moved_depfile(text, old, new) is not None
                pieces = iter([old.moved(text, NOWHERE) if can_move else text])
            if has_trace(pieces, path) or has_trace([output], path):
                return f"{os.fsdecode(output)} holds that path"
        if _log_holds(blobs, record, path):
            return "its log holds that path, where it can't be replaced"
    return ""


def _log_holds(blobs: Blobs, record: Record, path: bytes) -> bool:
    """Only mentions of the roots, in text, are replaced."""
    is_binary = False
    for data in log_of(record, blobs):
        if data.startswith(COMPRESSED):
            return True
        is_binary = is_binary or b"\0" in data
    frames = read_log(blobs, record)
    left = frames if is_binary else with_roots_moved(frames, roots_in(record), NOWHERE)
    return has_trace((data for _, data in left), path)


def _input_with_root(here: Record, disk: Disk, old: Roots, new: Roots, moved: set[bytes]) -> str:
    """Such an input leads the command back to the old place, which was not what we checked."""
    for root in old.left_for(new):
        for row, stream in inputs_of(here, disk):
            if row.path in moved:
                if has_trace([new.moved(b"".join(stream), NOWHERE)], root):
                    return f"{os.fsdecode(row.path)} holds that path"
            elif (row.value, root) not in _free_of_root:
                first, pieces = peeked(stream)
                # The system's programs name /root and their builders' homes, and never go there.
                is_systems = root == old.home and row.path[:1] == b"/" and b"\0" in first
                if not is_systems and has_trace(pieces, root):
                    return f"{os.fsdecode(row.path)} holds that path"
                _free_of_root.add((row.value, root))
    return ""


def _holder_of_name(blobs: Blobs, record: Record, disk: Disk, name: bytes) -> str:
    """Tools name things after a root's folder. Suspect that if no input explains it."""
    old, depfiles = roots_in(record), terms_of(record).depfiles
    if len(name) < _SHORTEST_TELLING_NAME or has_word([old.hidden(b" ".join(record.argv))], name):
        return ""
    for path, *_ in record.changes:
        if has_word([os.path.basename(path)], name) and not _has_namesake(record, name):
            return f"{os.fsdecode(path)} is named after that folder"
    holders = [
        os.fsdecode(path)
        for path, pieces in outputs_of(record, blobs)
        if path not in depfiles and has_word(pieces, name)
    ]
    if has_word(log_of(record, blobs), name, unless_after=b"/"):
        holders.append("its log")
    if not holders:
        return ""
    if any(
        row.path[:1] != b"/" and (has_word([row.path], name) or has_word(pieces, name))
        for row, pieces in inputs_of(record, disk)
    ):
        return ""
    return f"{holders[0]} holds that folder's name"


def _has_namesake(record: Record, name: bytes) -> bool:
    """Whether a source's own name explains an output's, as app.c does app.o."""
    return any(
        kind == kinds.FILE and path[:1] != b"/" and not is_own and has_word([path], name)
        for path, kind, _, _, is_own in record.observations
    )
