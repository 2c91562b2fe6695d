"""Runs `snapcache verify`, and holds it to its promise of leaving the workspace alone."""

import json
import os
import pty
import termios

from support.world import tree_of

# No mount namespace can be made below this; the limit is that of a private user namespace.
WITHOUT_NAMESPACES = (
    *("unshare", "-Ur", "sh", "-c"),
    'echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@"',
    "sh",
)
# A variable that is passed but not keyed is an input that snapcache can't see.
HIDDEN = ("--pass-env", "LATER")
LATER = {"LATER": "1"}
_EXIT_CODES = {"equal": 0, "wrong": 1, "nondeterministic": 1, "not-compared": 125}


def verify(world, *words, prefix=(), **options):
    """The one check of the JSON report."""
    (check,) = verify_many(world, *words, prefix=prefix, **options)
    return check


def verify_many(world, *words, prefix=(), **options):
    before = _state(world)
    result = world.call(*prefix, world.program, "verify", "--json", *words, **options)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == _EXIT_CODES[report["verdict"]]
    assert _state(world) == before
    assert not list(world.cache.glob("cache/*/scratch/*"))
    return report["checks"]


def shell(script):
    return "--", "sh", "-c", script


def found(check):
    return {(each["kind"], each["path"]) for each in check["differences"]}


def in_terminal(world, *words, columns=97, **options):
    """snapcache's exit code and output, with a terminal for all three streams."""
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (30, columns))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with world.start(world.program, *words, **streams, **options) as process:
        os.close(terminal)
        output = b""
        try:
            while data := os.read(reader, 4096):
                output += data
        except OSError:
            pass  # a terminal's end
    os.close(reader)
    return process.returncode, output.decode()


def _state(world):
    tree = tree_of(world.work, skip=(".snapcache",))
    return tree, {path: os.lstat(world.work / path).st_mtime_ns for path in tree}
