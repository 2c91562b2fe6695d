"""A world whose `snapcache` is a fork of this process, which has the product loaded already.

Starting Python and importing are most of a small run. All else is the command line's own code.
"""

import gc
import importlib
import os
import pkgutil
import signal
import sys
import traceback
from functools import partial

import snapcache
from snapcache.cli import entry
from snapcache.host import kernel
from snapcache.settings import context
from support.world import World

PATH = "/usr/bin:/bin"
_PR_SET_DUMPABLE = 4
_FOLDERS = "backends capture engine host plans process records settings tracing writing"
_MODULES = ("cli.main", "cli.console", "cli.commands.run", "upkeep.automatic", "upkeep.limits")
_LATE_IMPORTS = (
    "base64 difflib encodings.utf_8_sig fnmatch gzip msgpack resource shlex socket "
    "tomllib urllib.parse zipfile zstandard"
)


def load_product():
    """All that `run` may import. The user `nobody` may not be able to read it later."""
    names = [f"snapcache.{name}" for name in _MODULES] + _LATE_IMPORTS.split()
    for folder in _FOLDERS.split():
        found = pkgutil.walk_packages([f"{snapcache.__path__[0]}/{folder}"], f"snapcache.{folder}.")
        names += [module.name for module in found if "wasm" not in module.name]
    for name in names:
        importlib.import_module(name)
    gc.freeze()


class WarmWorld(World):
    def __init__(self, user):
        super().__init__(user=user)
        # A long PATH and a locale would add dozens of stops to each process.
        self.env = {
            "PATH": PATH,
            "HOME": str(self.root),
            "SNAPCACHE_DIR": str(self.cache),
        }

    def start(self, *argv, cwd=None, env=None, **options):
        if argv[0] == self.program:
            variables = self.env | {"PWD": str(self.work / (cwd or "."))} | (env or {})
            options["preexec_fn"] = partial(_be_snapcache, argv, variables)
        return super().start(*argv, cwd=cwd, env=env, **options)


def _be_snapcache(argv, env):
    """Takes the place of the exec, and never returns."""
    try:
        # That closes the pipe on which Popen waits for the exec, too.
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        # A change of user turns this off until the next exec.
        kernel.prctl(_PR_SET_DUMPABLE, 1)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        os.environ.clear()
        os.environ.update(env)
        # /proc still shows the variables of the process that was forked.
        context._original_environment = lambda: dict(os.environb)
        sys.argv = list(argv)
        gc.disable()
        entry.main()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
