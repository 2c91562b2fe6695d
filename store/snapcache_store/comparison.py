"""Compares a folder with the tree that it was unpacked from, byte for byte."""

from __future__ import annotations

import os
import stat

from snapcache_store.digest import Digest, digest_file
from snapcache_store.folders import Progress
from snapcache_store.sharing import share_out
from snapcache_store.trees import FILE, FOLDER, LINK, Entry, TreeSource, read_tree

_MOST_FILES = 25_000
_KIND_TESTS = {FILE: stat.S_ISREG, FOLDER: stat.S_ISDIR, LINK: stat.S_ISLNK}


def first_difference(blobs: TreeSource, tree: Digest, folder: bytes, progress: Progress) -> str:
    """In words; empty if there is none. Times don't count: a file system may round them.

    Raises DamagedError if the tree itself can't be read.
    """
    pending, files = [(b"", tree)], list[tuple[bytes, Entry]]()
    while pending:
        prefix, subtree = pending.pop()
        entries = read_tree(blobs, subtree)
        try:
            names = set(os.listdir(folder + b"/" + prefix))
        except OSError as error:
            return f"{os.fsdecode(prefix or b'.')} can't be read ({error.strerror})"
        if extra := names.difference(entry.name for entry in entries):
            return f"{os.fsdecode(prefix + min(extra))} does not belong in it"
        for entry in entries:
            path = prefix + entry.name
            if entry.name not in names:
                return f"{os.fsdecode(path)} is missing"
            if entry.kind != FOLDER:
                files.append((path, entry))
            elif fault := _fault_of(folder, path, entry):
                return fault
            elif _is_open(entry, 0o500) or os.access(folder + b"/" + path, os.R_OK | os.X_OK):
                pending.append((path + b"/", entry.digest))
        if len(files) >= _MOST_FILES or not pending:
            if fault := _first_fault(folder, files, progress):
                return fault
            files = []
    return ""


def _first_fault(folder: bytes, files: list[tuple[bytes, Entry]], progress: Progress) -> str:
    faults: list[str] = []

    def take(fault: str) -> None:
        progress(files[len(faults)][1].size)
        faults.append(fault)

    share_out(files, lambda file: _fault_of(folder, *file), take)
    return next(filter(None, faults), "")


def _fault_of(folder: bytes, path: bytes, entry: Entry) -> str:
    try:
        return "" if _matches(folder + b"/" + path, entry) else f"{os.fsdecode(path)} has changed"
    except OSError as error:
        return f"{os.fsdecode(path)} can't be read ({error.strerror})"


def _matches(path: bytes, entry: Entry) -> bool:
    status = os.lstat(path)
    if not _KIND_TESTS[entry.kind](status.st_mode):
        return False
    if entry.kind == LINK:
        return os.readlink(path) == entry.content
    # The kernel grants a folder's setgid bit only to members of its group.
    if (stat.S_IMODE(status.st_mode) ^ entry.mode) & ~(stat.S_ISGID * (entry.kind == FOLDER)):
        return False
    if entry.kind == FOLDER:
        return True
    is_readable = _is_open(entry, 0o400) or os.access(path, os.R_OK)
    return status.st_size == entry.size and (not is_readable or digest_file(path) == entry.digest)


def _is_open(entry: Entry, bits: int) -> bool:
    """Its recorded mode may keep even its owner out."""
    return entry.mode & bits == bits
