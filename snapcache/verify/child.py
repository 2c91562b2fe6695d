"""Calls a function in a process of its own, with stand-in streams, and leaves no process behind."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Generic, NamedTuple, NoReturn, TypeVar

from snapcache.errors import SnapcacheError, UsageError
from snapcache.process.descendants import adopt_orphans, kill_descendants
from snapcache.process.descriptors import input_files
from snapcache.verify.check import CannotCompareError, describe_error
from snapcache.verify.streams import StandIns, Streams
from snapcache_store.errors import StoreError

# How long a command's last processes have to finish their writes.
_GRACE_SECONDS = 1.0
# Not one that the backends pass on to a command.
_ABANDON = signal.SIGVTALRM

Value = TypeVar("Value")


class Answer(NamedTuple, Generic[Value]):
    value: Value
    # The file that holds each stream.
    streams: Mapping[str, bytes]


def call_in_child(action: Callable[[], Value], streams: Streams, stem: bytes) -> Answer[Value]:
    """Its files' names begin with `stem`. A failure of the action is raised here."""
    offsets = {number: os.lseek(number, 0, os.SEEK_CUR) for number in input_files()}
    stand_ins = StandIns(streams, stem)
    done, done_writer = os.pipe()
    child = os.fork()
    if child == 0:
        _serve(action, stand_ins, stem)
    os.close(done_writer)
    try:
        stand_ins.collect(done)
    except BaseException:
        os.kill(child, _ABANDON)
        raise
    finally:
        os.waitpid(child, 0)
        os.close(done)
        stand_ins.close()
        for number, offset in offsets.items():
            os.lseek(number, offset, os.SEEK_SET)
    try:
        with open(stem, "rb") as file:
            value, failure = pickle.load(file)
    except (FileNotFoundError, EOFError, pickle.UnpicklingError):
        raise CannotCompareError("a run was killed, or the disk is full; run it again") from None
    if failure:
        raise failure
    return Answer(value, stand_ins.files)


def _serve(action: Callable[[], object], stand_ins: StandIns, stem: bytes) -> NoReturn:
    try:
        signal.signal(_ABANDON, lambda *_: _leave())
        adopt_orphans()
        if sys.platform == "linux":
            from snapcache.host import kernel

            kernel.prctl(kernel.PR_SET_PDEATHSIG, _ABANDON)
        stand_ins.adopt()
        answer = _attempt(action)
        _await_children()
        with open(stem, "wb") as file:
            pickle.dump(answer, file)
    finally:
        _leave()


def _attempt(action: Callable[[], object]) -> tuple[object, Exception | None]:
    try:
        return action(), None
    except UsageError as error:
        return None, UsageError(str(error))
    except (SnapcacheError, StoreError, OSError) as error:
        return None, CannotCompareError(describe_error(error))
    except Exception:
        return None, RuntimeError(traceback.format_exc())


def _await_children() -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.005)


def _leave() -> NoReturn:
    """A daemon that stayed would serve the user's next build from a copy that is gone."""
    try:
        kill_descendants()
        _await_children()
    finally:
        os._exit(0)
