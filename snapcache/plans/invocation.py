"""The life of a process that serves one request, for the command line or for the Python API."""

from __future__ import annotations

import os
import sys

from snapcache.errors import SnapcacheError, cause_of
from snapcache.host.limits import shortage_behind
from snapcache.host.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import NoReturn

    from snapcache.settings.context import Context


def live(
    words: Sequence[str],
    work: Callable[[Context], int],
    fail: Callable[[str], None],
    make_context: Callable[[Sequence[str]], Context] | None = None,
) -> NoReturn:
    """`work` returns an exit code, or minus the signal to die by. `fail` gets any error."""
    # A parent may have left it ignored, and we could then wait for no child.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        status = _in_context(words, work, make_context)
        _flush()
    except SnapcacheError as error:
        fail(str(error))
        status = error.exit_code
    except KeyboardInterrupt:
        status = -signal.SIGINT
    except BrokenPipeError:
        status = -signal.SIGPIPE
    except (OSError, MemoryError, ImportError, RuntimeError) as error:
        if shortage := shortage_behind(error):
            fail(shortage)
        elif isinstance(error, OSError):
            fail(cause_of(error))
        else:
            raise
        status = SnapcacheError.exit_code
    _exit(status)


def _in_context(
    words: Sequence[str],
    work: Callable[[Context], int],
    make_context: Callable[[Sequence[str]], Context] | None,
) -> int:
    # Here, so that a Ctrl-C while they load is caught.
    from snapcache.settings.context import Context
    from snapcache_store.errors import StoreError

    context = (make_context or Context)(words)
    try:
        return work(context)
    except StoreError as error:
        raise SnapcacheError(f"the store can't be used: {error}; run `snapcache doctor`") from None
    finally:
        context.places.close_left_open()


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()


def _exit(status: int) -> NoReturn:
    if status < 0:
        import resource

        # The caller must see the death that the command died; a core of ours would mislead.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    # Python's own clean-up would add a tenth to a hit.
    os._exit(status if status >= 0 else 128 - status)
