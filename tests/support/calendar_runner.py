"""Runs snapcache's command line as on another day, as far as the team cache's clock goes.

It is a program. Each run is a fork of it, which has the modules loaded and so is quick enough for
months of builds. A request is one line of JSON, and so is its reply.
"""

import importlib
import json
import os
import pkgutil
import sys
import tempfile
import time
from types import SimpleNamespace

LOADED = "backends capture cli engine forks operations plans process records team tracing upkeep"
# The extras and what needs them, and programs.
UNLOADED = ("snapcache.team.credentials.", "__main__")


def run(request):
    from snapcache.cli.entry import main
    from snapcache.settings import context

    with tempfile.TemporaryFile() as said:
        if (child := os.fork()) == 0:
            try:
                shift_clock(request["seconds"])
                os.chdir(request["folder"])
                os.environ.clear()
                os.environ.update(request["env"])
                context._original_environment = lambda: dict(os.environb)
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                for stream in (1, 2):
                    os.dup2(said.fileno(), stream)
                sys.argv = ["snapcache", *request["words"]]
                main()
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return {"status": status, "said": os.fsdecode(os.pread(said.fileno(), 1 << 20, 0))}


def shift_clock(seconds):
    """Elsewhere the clock must agree with the files' times."""
    clock = SimpleNamespace(**vars(time))
    clock.time = lambda: time.time() + seconds
    clock.time_ns = lambda: time.time_ns() + seconds * 10**9
    for name, module in sys.modules.items():
        if name.startswith("snapcache.team.") and getattr(module, "time", None) is time:
            module.time = clock


if __name__ == "__main__":
    for package in (importlib.import_module(f"snapcache.{name}") for name in LOADED.split()):
        for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
            if not any(part in module.name for part in UNLOADED):
                importlib.import_module(module.name)
    os.fsync = lambda descriptor: None
    for line in sys.stdin:
        print(json.dumps(run(json.loads(line))), flush=True)
