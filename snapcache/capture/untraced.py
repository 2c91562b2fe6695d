"""Reads from a backend what a command changed that could not be traced."""

from __future__ import annotations

import os
from collections.abc import Iterable
from stat import S_ISDIR, S_ISLNK, S_ISREG

from snapcache.backends.contract import Backend
from snapcache.tracing import trace
from snapcache.tracing.listings import read_listing
from snapcache.tracing.trace import Listing, Touch, Trace, stamp_of
from snapcache_store.digest import digest_file

_READ_AND_WRITTEN = trace.SEEN | trace.INSPECTED | trace.STRICT | trace.WRITTEN


def trace_from_differences(backend: Backend) -> Trace:
    """Nothing shows how a file was written, so its earlier content is taken as read."""
    made = Trace()
    folders = {b""}
    for path, source in sorted(_without_root(backend.differences())):
        touch = Touch(backend.seen_at + b"/" + path, flags=_READ_AND_WRITTEN)
        made.touches[touch.path] = touch
        before = backend.workspace + b"/" + path
        is_known = backend.has_original and os.path.dirname(path) in folders
        if not is_known or not os.path.lexists(before):
            continue
        status = os.lstat(before)
        touch.mode, touch.stamp = status.st_mode, stamp_of(status)
        if S_ISREG(touch.mode):
            touch.content = digest_file(before)
        elif S_ISLNK(touch.mode):
            touch.content = os.readlink(before)
        elif S_ISDIR(touch.mode):
            folders.add(path)
            if source and S_ISDIR(os.lstat(source).st_mode):
                continue
            touch.listing = Listing(trace.READS_LISTINGS, read_listing(before))
        touch.flags |= trace.UNLINKED
    return made


def _without_root(differences: Iterable[tuple[bytes, bytes | None]]) -> list[tuple[bytes, bytes]]:
    return [(path, source or b"") for path, source in differences if path != b"."]
