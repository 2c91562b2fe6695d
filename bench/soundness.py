"""Plays the same traps against each task cache. The plain command is the oracle."""

import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import chosen, figure_row, run_module
from peers import NX, OURS, PLAIN, TURBO, VITE_TASK, WIREIT, Build, Project
from traps import CONTROL, DECLARED_VARIABLE, TRAPS

TOOLS = (OURS, TURBO, NX, VITE_TASK, WIREIT)
BUILD = Build("sh build.sh", variables=(DECLARED_VARIABLE,))
RIGHT, WRONG_HIT, WRONG_RUN = "right", "wrong hit", "wrong run"
TIMEOUT_SECONDS = 120


class Scene(Project):
    def run(self, *, variables=None, stdin=None, meanwhile=None):
        """Gives the files that it left, and whether it was a hit.

        `meanwhile` holds files to save once the build has made `dist/started`.
        """
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                self.argv,
                cwd=self.root,
                env=self.env | {"PWD": str(self.root)} | (variables or {}),
                stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
            try:
                if meanwhile:
                    self._save_during(process, meanwhile)
                process.communicate(stdin, TIMEOUT_SECONDS)
            finally:
                process.kill()
            log.seek(0)
            output = log.read().decode(errors="replace")
        if process.returncode:
            raise RuntimeError(f"{self.tool.name} failed in {self.root}:\n{output}")
        beside = {path.name: path.read_bytes() for path in self.root.glob("*.local")}
        return self.outputs() | beside, self.was_hit(output)

    def _save_during(self, process, files):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (self.root / "dist/started").exists():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.tool.name} did not start the build")
            time.sleep(0.01)
        self.write(files)
        if (self.root / "dist/out").exists():
            raise RuntimeError("the save came too late; try a quieter machine")


def _play(folder, trap):
    """Gives {tool's name: (whether its files equal the plain command's, whether it hit)}."""
    parent = Path(tempfile.mkdtemp(dir=folder))
    files = {"build.sh": f"set -e\nmkdir -p dist\n{trap.script}\n", "src/a": "first\n"}
    expected, _ = trap.play(Scene(parent, PLAIN, BUILD, files))
    ends = {tool.name: trap.play(Scene(parent, tool, BUILD, files)) for tool in TOOLS}
    return {name: (left == expected, was_hit) for name, (left, was_hit) in ends.items()}


def _verdict(is_right, was_hit):
    if is_right:
        return RIGHT
    return WRONG_HIT if was_hit else WRONG_RUN


def measure(folder, *names):
    traps = chosen(TRAPS, names)
    with ThreadPoolExecutor(min(4, os.cpu_count())) as pool:
        plays = pool.map(lambda trap: _play(folder, trap), [CONTROL, *traps])
        if idle := [name for name, end in next(plays).items() if not all(end)]:
            raise RuntimeError(f"the set-up does not cache: {', '.join(idle)}")
        wrong = 0
        for trap, ends in zip(traps, plays, strict=True):
            verdicts = {name: _verdict(*end) for name, end in ends.items()}
            wrong += verdicts[OURS.name] != RIGHT
            yield {"what": trap.what, "verdicts": verdicts}
    if not names:
        yield figure_row("traps that snapcache gets wrong", wrong, "traps", at_most=0)


if __name__ == "__main__":
    run_module(measure)
