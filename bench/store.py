"""The store at scale, and under failure."""

import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

from harness import (
    SNAPCACHE,
    Contender,
    call,
    environment,
    figure_row,
    race,
    ratio_row,
    run_module,
    run_workloads,
)

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support.faults import DRILLS, ERROR, KILL, Drill, kill_at_random
from support.stores import du
from support.world import World

GIB = 1 << 30
MEMORY_LIMIT_MB = 300
# Four times the size may take this many times as long for each byte or file. Quadratic gives 4.
LINEAR_ENOUGH = 1.6
# A child's peak memory starts from its parent's, so a small parent is put in between.
MEASURER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
WRITER = """
import os
for number in range(200_000):
    folder = f"tree/package-{number // 100}"
    if number % 100 == 0:
        os.makedirs(folder)
    file = os.open(f"{folder}/file-{number}.js", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    os.write(file, os.urandom(250).hex().encode())
    os.close(file)
"""


def measure(folder, *names):
    parts = (large_output, many_files, many_outputs, small_change, beside_tar, failures)
    return run_workloads(folder, {part.__name__: part for part in parts}, names)


def measured(place, *words, expect=""):
    """Seconds, and the peak resident MB of its largest process, mapped files included."""
    os.sync()
    began = time.perf_counter()
    argv = [sys.executable, "-c", MEASURER, SNAPCACHE, *words]
    output = call(argv, place / "work", environment(place / "cache"))
    if expect not in output:
        raise RuntimeError(f"{words} did not say {expect!r}:\n{output}")
    return time.perf_counter() - began, round(int(output.split()[-1]) * 1024 / 1e6)


def scaling_rows(what, quarter, whole):
    for action, (seconds, memory) in whole.items():
        yield figure_row(f"{what}: {action}, peak memory", memory, "MB", at_most=MEMORY_LIMIT_MB)
        yield figure_row(f"{what}: {action}, time", round(seconds, 1), "s")
        growth = round(seconds / (4 * quarter[action][0]), 2)
        label = f"{what}: {action}, time over four times that of a quarter"
        yield figure_row(label, growth, "ratio", at_most=LINEAR_ENOUGH)


def start_afresh(place):
    for name in ("work", "cache"):
        shutil.rmtree(place / name, ignore_errors=True)
    (place / "work").mkdir()


def large_output(place):
    def store_and_restore(size):
        start_afresh(place)
        words = ("run", "--", "sh", "-c", f"head -c {size} /dev/urandom > out")
        stored = measured(place, *words, expect="snapcache: miss")
        (place / "work/out").rename(place / "original")
        restored = measured(place, *words, expect="snapcache: hit")
        subprocess.run(["cmp", place / "original", place / "work/out"], check=True)
        return {"run and store": stored, "replay": restored}

    yield from scaling_rows("4 GiB output", store_and_restore(GIB), store_and_restore(4 * GIB))


def write_files(folder, count):
    """Distinct, half compressible, and of 0.1 to 2 KB."""
    chance = random.Random(8)
    for number in range(count):
        parent = folder / f"package-{number // 100}"
        if number % 100 == 0:
            parent.mkdir(parents=True)
        (parent / f"file-{number}.js").write_text(
            chance.randbytes(chance.randrange(50, 1000)).hex()
        )


def many_files(place):
    def store_and_restore(count):
        start_afresh(place)
        write_files(place / "work/tree", count)
        time.sleep(3)  # until the stat cache trusts them
        results = {
            "save": measured(place, "snapshot", "save", "tree", "tree"),
            "restore": measured(place, "snapshot", "restore", "tree", "copy"),
        }
        subprocess.run(["diff", "-rq", "tree", "copy"], cwd=place / "work", check=True)
        return results

    yield from scaling_rows("200,000 files", store_and_restore(50_000), store_and_restore(200_000))


def many_outputs(place):
    start_afresh(place)
    words = ("run", "--", sys.executable, "-c", WRITER)
    for action, outcome in (("run and store", "miss"), ("replay", "hit")):
        shutil.rmtree(place / "work/tree", ignore_errors=True)
        _, memory = measured(place, *words, expect=f"snapcache: {outcome}")
        if sum(len(names) for _, _, names in os.walk(place / "work/tree")) != 200_000:
            raise RuntimeError(f"the {outcome} left the wrong number of files")
        label = f"200,000 outputs: {action}, peak memory"
        yield figure_row(label, memory, "MB", at_most=MEMORY_LIMIT_MB)


def small_change(place):
    start_afresh(place)
    work, env = place / "work", environment(place / "cache")
    call(f"head -c {GIB} /dev/urandom > large", work, env)
    call([SNAPCACHE, "snapshot", "save", "before"], work, env)
    before = du(place / "cache")
    half = GIB // 2
    edit = f"(head -c {half} large; echo inserted; tail -c +{half + 1} large) > new; mv new large"
    call(edit, work, env)
    call([SNAPCACHE, "snapshot", "save", "after"], work, env)
    added = round((du(place / "cache") - before) / 2**20, 1)
    yield figure_row("stored for one line inserted into a 1 GiB file", added, "MiB", at_most=10)


def beside_tar(place):
    write_files(place / "tree", 20_000)
    env = environment(place / "cache")

    def contender(command, cleared):
        return Contender(lambda: call(command, place, env), lambda: call(cleared, place, env))

    peer = "tar --zstd"
    goals = {"save": {"at_most": 2, "aim": 1}, "restore": {"at_most": 1.3, "aim": 0.8}}
    for what, ours, theirs, cleared in (
        ("save", "save tree tree", "-cf tree.tar.zst -C tree . && sync tree.tar.zst", "cache"),
        ("restore", "restore tree copy", "-xf tree.tar.zst -C copy", "copy; mkdir copy"),
    ):
        contenders = {
            "ours": contender([SNAPCACHE, "snapshot", *ours.split()], f"rm -rf {cleared}"),
            peer: contender(f"{peer} {theirs}", f"rm -rf {cleared}" if what == "restore" else ":"),
        }
        times = race(contenders, 7)
        yield ratio_row(f"{what} a snapshot of 20,000 files", times, "ours", peer, **goals[what])


def failures(_place):
    """A wrong result or a finding of fsck stops the benchmark."""

    def drilled(act):
        world = World()
        try:
            return act(Drill(world))
        finally:
            world.close()

    for name, run_drill in DRILLS.items():
        count = drilled(lambda drill, run=run_drill: run(drill, lambda index: (KILL, ERROR)))
        yield figure_row(f"faults survived, two at each step of {name}", count, "faults")
    kills = drilled(lambda drill: kill_at_random(drill, kills=200, seed=200))
    yield figure_row("random kill -9s survived", kills, "kills")


if __name__ == "__main__":
    run_module(measure)
