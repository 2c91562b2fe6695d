"""Makes a project's lockfile, and fills its installer's cache, before anything is timed."""

import tempfile
from pathlib import Path

from harness import call, environment
from peers import write_tree


def locked(files, line, lockfile, **variables):
    """{lockfile: its bytes}, after the shell line has run on a copy of the files."""
    with tempfile.TemporaryDirectory(prefix="snapcache-bench-lock-") as folder:
        write_tree(Path(folder), files)
        call(line, folder, environment("", **variables))
        return {lockfile: Path(folder, lockfile).read_bytes()}
