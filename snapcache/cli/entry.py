"""From the words to the exit. It tries a replay before anything heavy is imported."""

import gc
import os
import sys

from snapcache.cli import messages
from snapcache.errors import SnapcacheError
from snapcache.host.signals import signal


def main() -> None:
    # A parent may have left it ignored, and we could then wait for no child.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        status = _dispatch(sys.argv[1:])
        _flush()
    except SnapcacheError as error:
        messages.say(f"error: {error}")
        status = error.exit_code
    except KeyboardInterrupt:
        status = -signal.SIGINT
    except BrokenPipeError:
        status = -signal.SIGPIPE
    except OSError as error:
        place = (
            f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        )
        messages.say(f"error: {place}{error.strerror or error}")
        status = SnapcacheError.exit_code
    _exit(status)


def _dispatch(words: list[str]) -> int:
    """Returns an exit code, or minus the signal to die by."""
    # Here, so that a Ctrl-C while they load is caught.
    from snapcache.cli.console import carry_out_aloud
    from snapcache.plans.memory import recall
    from snapcache.settings.context import Context
    from snapcache_store.errors import StoreError

    context = Context(words)
    try:
        if plan := recall(context):
            return carry_out_aloud(context, plan)
        context.places.close_left_open()
        gc.enable()
        from snapcache.cli.main import run_command_line

        return run_command_line(context)
    except StoreError as error:
        raise SnapcacheError(f"the store can't be used: {error}; run `snapcache doctor`") from None
    finally:
        context.places.close_left_open()


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()


def _exit(status: int) -> None:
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
