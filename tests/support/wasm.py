"""Fixtures' bytes, and a short way to run the C program that takes steps."""

import subprocess

from snapcache.wasm.programs import run_program
from support.tools import lacking, need
from support.world import REPOSITORY

FIXTURES = REPOSITORY / "tests/wasm/fixtures"
EXAMPLES = REPOSITORY / "examples/wasm"


def wat(name):
    (path,) = (path for top in (FIXTURES, EXAMPLES) if (path := top / f"{name}.wat").exists())
    return path.read_bytes()


def compile_c(source, folder):
    """Returns the module's path."""
    need("clang")
    module = folder / f"{source.stem}.wasm"
    command = ["clang", "--target=wasm32-wasi", "-O1", "-s", source, "-o", module]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    if built.returncode:
        lacking(f"clang can't build for WASI; install lld and wasi-libc\n{built.stderr}")
    return module


def step_words(*steps):
    """Pads each step, such as "mkdir a", to its three words."""
    return [word for step in steps for word in [*step.split(), "-", "-"][:3]]


class Steps:
    def __init__(self, path, host):
        self.path = path
        self._host = host

    def __call__(self, *steps, **options):
        """The line that each step printed, and the result."""
        printed = []
        argv = [word.encode() for word in ["steps", *step_words(*steps)]]
        result = run_program(
            self.path.read_bytes(), argv, stdout=printed.append, host=self._host, **options
        )
        return b"".join(printed).decode().splitlines(), result


def contents(folder):
    """Each path below a folder: a file's bytes, a link's text, or None for a folder."""

    def content(path):
        if path.is_symlink():
            return str(path.readlink())
        return None if path.is_dir() else path.read_bytes()

    return {str(path.relative_to(folder)): content(path) for path in folder.rglob("*")}


def old_times(folder):
    """The mtime of each path below a folder, and of the folder, that is from before 2017."""
    times = {path: path.lstat().st_mtime for path in (folder, *folder.rglob("*"))}
    return {str(path.relative_to(folder)): time for path, time in times.items() if time < 1.5e9}
