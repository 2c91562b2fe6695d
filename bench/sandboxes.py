"""Sandboxes of the Python API on an overlay, after one edit, beside `cp -a` and `subprocess`."""

import os
import shutil
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

from harness import SETTLING_SECONDS, SNAPCACHE, Contender, race, ratio_row, run_module

ROUNDS = 40
COPY = "cp -a"


def measure(folder):
    import snapcache

    os.environ["SNAPCACHE_DIR"] = str(folder / "cache")
    small, large = project(folder / "small", 5_000), project(folder / "large", 50_000)
    time.sleep(SETTLING_SECONDS)
    copying = Contender(
        lambda: subprocess.check_output(["cp", "-a", small, folder / "copy"], text=True),
        prepare=lambda: shutil.rmtree(folder / "copy", ignore_errors=True),
    )

    def installed(top):
        """All its files are the sandbox's own, as after an install."""
        box = snapcache.open_sandbox()
        assert box.exec(["cp", "-a", f"{top}/.", "."]).exit_code == 0
        return box

    for which, opening in (("", snapcache.open_sandbox), (" written in the sandbox", installed)):
        with opening(small) as few, opening(large) as many:
            contenders = {"5,000 files": rollback(few), "50,000": rollback(many), COPY: copying}
            times = race(contenders, ROUNDS)
            what = "checkpoint and restore, {} files" + which
            yield ratio_row(what.format("5,000"), times, "5,000 files", COPY, at_most=0.5, aim=0.05)
            yield ratio_row(
                what.format("50,000"), times, "50,000", "5,000 files", at_most=1.5, aim=1.1
            )
            contenders = {"fork": forking(few), "snapshot": saving(few), COPY: copying}
            times = race(contenders, ROUNDS // 2)
            for name in ("fork", "snapshot"):
                yield ratio_row(f"{name}, 5,000 files{which}", times, name, COPY)

    for backend in ("overlay", "native"):
        with snapcache.open_sandbox(small, backend=backend) as box:
            contenders = {
                "ours": Contender(lambda: str(box.exec(["true"]).exit_code), expect="0"),
                "subprocess.run": Contender(lambda: str(subprocess.run(["true"], check=True))),
            }
            times = race(contenders, 500)
            yield ratio_row(f"exec of true, {backend}", times, *contenders, at_most=4, aim=2)


def project(top, files):
    for number in range(files):
        path = top / f"src/{number // 2500}/{number // 50}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number}\n" * 200)
    return top


def editing(box):
    numbers = count()
    return lambda: box.fs.write("src/0/0/0.txt", f"edit {next(numbers)}")


def rollback(box):
    first = box.checkpoint()

    def act():
        box.checkpoint()
        box.restore(first)

    def check():
        assert box.fs.read("src/0/0/0.txt") == b"0\n" * 200

    return Contender(act, prepare=editing(box), check=check)


def forking(box):
    made = []
    return Contender(
        lambda: made.append(box.fork()),
        prepare=editing(box),
        check=lambda: [made.pop().close() for _ in list(made)],
    )


def saving(box):
    return Contender(lambda: box.snapshot("saved"), prepare=editing(box))


if __name__ == "__main__":
    # The API must be that of the installed wheel.
    python = Path(SNAPCACHE).with_name("python")
    if Path(sys.executable).parent != python.parent:
        os.execv(python, [python, *sys.argv])
    run_module(measure)
