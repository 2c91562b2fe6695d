"""A world that every machine sees at one path, because stores hold absolute paths."""

import ast
import os
import subprocess
import time
from pathlib import Path

import msgpack

from support.tools import lacking
from support.world import SNAPCACHE, World, need_overlay, wait_until

FIXTURES = Path(__file__).parent / "fixtures"
# It exists on every host, and is covered only within a private namespace.
ROOT = "/srv"
SIGNING_KEY = "0123456789abcdef" * 4
TAR = ("tar", "--xattrs", "--xattrs-include=user.*", "--numeric-owner")


class NeutralWorld(World):
    """Commands find `root` at ROOT, and get none of this machine's variables."""

    def __init__(self, program=SNAPCACHE):
        need_overlay()
        if Path(program).is_relative_to(ROOT):
            lacking(f"snapcache is installed below {ROOT}, which these tests cover")
        super().__init__(program)
        self.env = {
            "HOME": f"{ROOT}/home",
            "PATH": "/usr/bin:/bin",
            "SNAPCACHE_DIR": f"{ROOT}/cache",
            # The fixtures only get older.
            "SNAPCACHE_MAX_AGE": "36500d",
        }

    def start(self, *argv, cwd=None, env=None, **options):
        folder = os.path.normpath(f"{ROOT}/work/{cwd or '.'}")
        variables = [f"{name}={value}" for name, value in (self.env | (env or {})).items()]
        enter = f'umask 022 && mount --bind "$0" {ROOT} && exec "$@"'
        unshare = ("unshare", "-m" if os.geteuid() == 0 else "-Urm", "sh", "-c", enter, self.root)
        return super().start(*unshare, "env", "-i", "-C", folder, *variables, *argv, **options)

    def python(self, source):
        """Runs it in the installation's Python, and returns the literal that it prints, if any."""
        python = Path(self.program).with_name("python")
        said = self.call(python, "-c", f"import snapcache\n{source}", check=True).stdout
        return ast.literal_eval(said.decode() or "None")

    def unpack(self, *names):
        for name in names:
            archive = FIXTURES / f"{name}.tar.gz"
            subprocess.run([*TAR, "--no-same-owner", "-xpzf", archive], cwd=self.root, check=True)

    def redate_fork(self, name):
        """Unpacking gives the workspace new ctimes, which an older fork must take for edits."""
        home = self.cache / "data/v1/forks" / name
        state = msgpack.unpackb((home / "state").read_bytes())
        now = time.time_ns()
        (home / "state").write_bytes(msgpack.packb(state | {"since_ns": now}))
        if (home / "ages").exists():
            _, _, paths = msgpack.unpackb((home / "ages").read_bytes())
            (home / "ages").write_bytes(msgpack.packb((now, now, dict.fromkeys(paths, now))))

        def has_file_clock_caught_up():
            self.root.touch()
            return self.root.stat().st_ctime_ns > now

        wait_until(has_file_clock_caught_up)
