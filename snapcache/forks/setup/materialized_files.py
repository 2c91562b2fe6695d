"""Keeps --materialize from deleting the user's files in a folder that --output has named.

It may delete what it has put there itself, and the cache keeps a memo of that. A memo that is lost
can only cause a refusal.
"""

from __future__ import annotations

import os

from snapcache.backends.stack import Stack
from snapcache.capture.tools import bytecode
from snapcache.errors import UsageError
from snapcache.paths import some_paths
from snapcache_store.digest import digest_bytes
from snapcache_store.errors import StoreError
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from snapcache.records.task import Task

_MEMOS = b"materialized/"


def check_replaceable(task: Task, stack: Stack, outputs: Iterable[bytes]) -> None:
    for output in outputs:
        present = _files(Stack(task.workspace), output)
        doomed = {
            path
            for path in present
            if not bytecode.is_in_cache(os.path.dirname(path)) and not stack.find(path)
        }
        if strangers := doomed and doomed - _recall(task, output):
            raise UsageError(
                f"--materialize would delete {some_paths(sorted(strangers))}, which the setup did "
                "not make; name with --output only what it makes, or remove that yourself"
            )


def remember_files(task: Task, stack: Stack, outputs: Iterable[bytes]) -> None:
    for output in outputs:
        try:
            with task.places.open_cache() as store:
                memo = store.blobs.put(b"\0".join(_files(stack, output)))
                store.refs.set(_memo_name(task, output), Ref([memo]))
        except (StoreError, OSError):
            return


def _recall(task: Task, output: bytes) -> set[bytes]:
    try:
        with task.places.open_cache() as store:
            ref = store.refs.get(_memo_name(task, output))
            return set(store.blobs.get(ref.blobs[0]).split(b"\0")) if ref else set()
    except (StoreError, OSError):
        return set()


def _memo_name(task: Task, output: bytes) -> bytes:
    return _MEMOS + digest_bytes(task.workspace + b"/" + output).hex().encode()


def _files(stack: Stack, folder: bytes) -> Iterator[bytes]:
    return (path for path, entry in stack.walk(folder) if not entry.is_dir(follow_symlinks=False))
