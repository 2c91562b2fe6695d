"""The differential helper: plays every step plainly and through snapcache, and compares.

Both sides take turns at one path, so a command that names its folder still gives equal results.
"""

import re
import subprocess
from contextlib import contextmanager

from support.kills import HALT, cut_short
from support.world import tree_of


class DifferenceError(AssertionError):
    pass


class Twin:
    """`normalize` holds {pattern, placeholder} rules; `ignore` names that are not compared."""

    def __init__(self, world, flags=(), normalize=(), ignore=()):
        self.world = world
        self.flags = flags
        self.normalize = normalize
        self.ignore = (".git", *ignore)
        self.folder = "work"
        self.env = {}
        self.place = world.root / "place"
        for side in ("plain", "cached"):
            (world.root / side / "work").mkdir(parents=True)
        world.give_to_user()

    def do(self, script):
        """Prepare or edit, on both sides alike."""
        for side in ("plain", "cached"):
            with self._playing(side) as options:
                self.world.sh(script, **options)

    def run(self, script, *flags):
        """Asserts the one law, and returns the result of the cached side."""
        with self._playing("plain") as options:
            expected = self._state(self.world.call("sh", "-c", script, **options))
        with self._playing("cached") as options:
            result = self.world.run(script, *self.flags, *flags, **options)
            actual = self._state(result)
        differing = {
            name: (expected.get(name), actual.get(name))
            for name in expected.keys() | actual.keys()
            if expected.get(name) != actual.get(name)
        }
        if differing:
            raise DifferenceError(
                f"{script!r} was a {result.outcome}; (plain, cached): {differing}"
            )
        return result

    def kill(self, how, script, *flags):
        """Cuts a cached run short, and puts the files back: only the cache can tell of it.

        Returns False if the run ended first.
        """
        with self._playing("cached") as options:
            options["env"] |= HALT
            options["process_group"] = 0
            words = ("run", "-q", *self.flags, *flags, "--", "sh", "-c", script)
            with self.world.start(self.world.program, *words, **options) as process:
                was_cut = cut_short(process, how)
        # With our own rights, which keep the owners.
        restoring = "chmod -R u+rwX cached && rm -r cached && cp -a plain cached"
        subprocess.run(["sh", "-c", restoring], cwd=self.world.root, check=True)
        return was_cut

    @contextmanager
    def _playing(self, side):
        (self.world.root / side).rename(self.place)
        try:
            env = {
                name: value and value.replace("@", str(self.place))
                for name, value in self.env.items()
            }
            yield {"cwd": self.place / self.folder, "env": env}
        finally:
            self.place.rename(self.world.root / side)

    def _state(self, result):
        files = {
            path: (mode, self._normal(content), twin)
            for path, (mode, content, twin) in tree_of(self.place, self.ignore).items()
        }
        streams = {"<stdout>": self._normal(result.stdout), "<stderr>": self._normal(result.stderr)}
        return {"<exit>": result.returncode, **streams, **files}

    def _normal(self, content):
        for rule in self.normalize if isinstance(content, bytes) else ():
            content = re.sub(rule["pattern"].encode(), rule["placeholder"].encode(), content)
        return content
