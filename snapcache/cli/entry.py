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
    from snapcache.plans.memory import take_shortcut
    from snapcache.settings.context import Context

    context = Context(words)
    status = take_shortcut(context)
    if status is None:
        gc.enable()
        from snapcache.cli.main import run_command_line

        status = run_command_line(context)
    return status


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
