"""Looks at what remote sandboxes leave behind, here and there."""

import os
import subprocess
import sys
from pathlib import Path

from snapcache.process.descendants import descendants

# Opens one sandbox with a name and one without, each with a daemon, and forks a child that stays.
_CALLER = """
import os, sys, snapcache
backend, marker = sys.argv[1:]
boxes = [snapcache.open_sandbox(backend=backend, name=name) for name in ("kept", None)]
for box in boxes:
    box.exec(f"echo mine > file; setsid sleep {marker} > /dev/null 2>&1 &")
if os.fork():
    print("ready", flush=True)
sys.stdin.read()
"""


def new_marker():
    """A number of seconds by which a `sleep` can be recognised."""
    return f"600.{int.from_bytes(os.urandom(4))}"


def sleepers(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path.parent.name] * (path.read_bytes() == f"sleep\0{marker}\0".encode())
        except OSError:
            continue
    return found


def start_caller(backend, marker):
    """Use it in a `with` block, at whose end its child ends too."""
    argv = [sys.executable, "-c", _CALLER, backend, marker]
    caller = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert caller.stdout.readline() == b"ready\n"
    return caller


def children(pid, word):
    """Its descendants whose command line has that word."""
    found = []
    for child in descendants(pid):
        try:
            found += [child] * (word.encode() in Path(f"/proc/{child}/cmdline").read_bytes())
        except OSError:
            continue
    return found


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def has_ended(pid):
    try:
        return not Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return True
