"""Failures injected from outside: strace fails or kills snapcache at a chosen system call."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from typing import NamedTuple

from snapcache.places import Places
from snapcache.upkeep.inspection import inspect
from support.world import tree_of

KILL, ERROR = "signal=KILL", "error=EIO"
_CHANGING_CALLS = (
    "/^(openat|p?writev?(64)?|sendfile|copy_file_range|f(data)?sync|f?truncate|rename(at2?)?"
    "|(un|sym)?link(at)?|mkdir(at)?|rmdir|f?chmod(at)?|utimensat)$"
)
# Each open of a store and each commit repeats these, so the first of each stands for the rest.
_BOOKKEEPING = re.compile(r"/users|\.lock|/seal")

BUILD = (
    "mkdir -p out; cat large > out/large; cat small small > out/small; rm -f old; "
    "echo new > fresh; mv fresh replaced; ln -sf small out/link; echo built; echo note >&2"
)


class Step(NamedTuple):
    call: str
    number: int
    line: str


def places_of(world):
    return Places({b"SNAPCACHE_DIR": bytes(world.cache)})


def problems_in(world):
    """What `fsck` finds, without the time that starting it takes."""
    return inspect(places_of(world), lambda size: None).problems


class Drill:
    """One build, the plain command's result for it, and a starting state to return to."""

    def __init__(self, world, large_size=300_000):
        self.world = world
        self._files = {
            "large": random.Random(1).randbytes(large_size),
            "small": "text\n",
            "replaced": "earlier\n",
            "old": "to be removed\n",
            "out/small": "from an earlier build\n",
        }
        self.reset_workspace()
        self._plain = world.call("sh", "-c", BUILD, check=True)
        self._tree = tree_of(world.work)
        self.reset_workspace()

    def build_words(self, *flags):
        return ("run", "-q", *flags, "--", "sh", "-c", BUILD)

    def reset_workspace(self):
        shutil.rmtree(self.world.work)
        self.world.write(self._files)

    def save_state(self):
        places_of(self.world).open_cache().close()
        shutil.copytree(self.world.cache, self.world.root / "saved", symlinks=True)

    def restore_state(self):
        self.reset_workspace()
        shutil.rmtree(self.world.cache)
        shutil.copytree(self.world.root / "saved", self.world.cache, symlinks=True)
        places_of(self.world).open_cache().close()  # a copy is audited when it is first opened

    def steps_of(self, words, within):
        """Every call by which snapcache itself changes something under a folder."""
        self.restore_state()
        assert self._under_strace(words, f"--trace={_CHANGING_CALLS}").returncode == 0
        steps, numbers, seen = [], Counter(), set()
        for line in self._log().splitlines():
            call = line.partition("(")[0]
            numbers[call] += 1
            if str(within) not in line or (
                call == "openat" and not re.search("O_(CREAT|WR)", line)
            ):
                continue
            if routine := _BOOKKEEPING.search(line):
                if (call, routine[0]) in seen:
                    continue
                seen.add((call, routine[0]))
            steps.append(Step(call, numbers[call], line))
        return steps

    def failures(self, words, within, faults_for):
        """Runs it once for each step and fault. Yields the step, the fault and the result."""
        planned = struck = 0
        for index, step in enumerate(self.steps_of(words, within)):
            for fault in faults_for(index):
                planned += 1
                self.restore_state()
                injection = f"--inject={step.call}:{fault}:when={step.number}"
                result = self._under_strace(words, f"--trace={step.call}", injection)
                calls = [line for line in self._log().splitlines() if line.startswith(step.call)]
                # LMDB's writes vary a little in number, with the digests of the run.
                if len(calls) >= step.number and str(within) in calls[step.number - 1]:
                    assert ("by SIGKILL" if fault == KILL else "(INJECTED)") in self._log(), step
                    assert b"Traceback" not in result.stderr, (step, result.stderr)
                    struck += 1
                    yield step, fault, result
        assert struck >= max(0.8 * planned, 10)

    def kill_after(self, words, seconds):
        """Kills all that it has started. Returns whether it was still running."""
        with self.world.start(self.world.program, *words, start_new_session=True) as process:
            time.sleep(seconds)
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
        return process.returncode == -signal.SIGKILL

    def check_result(self, result, context):
        ours = (result.returncode, result.stdout, result.stderr)
        assert ours == (0, self._plain.stdout, self._plain.stderr), (context, ours)
        tree = tree_of(self.world.work)
        assert tree == self._tree, (context, sorted(tree))

    def check_recovery(self, context, *, was_killed):
        """fsck finds nothing, and a run in the workspace as it was left gives the plain result."""
        assert problems_in(self.world) == [], context
        # A kill between making a file and renaming it leaves that file, as with any program.
        for path in self.world.work.rglob(".snapcache-*") if was_killed else ():
            path.unlink()
        self.check_result(self.world.snapcache(*self.build_words()), context)

    def _under_strace(self, words, *options):
        log = self.world.root / "strace.log"
        strace = ("strace", "-y", "-s0", "-o", log, *options)
        with self.world.start(*strace, self.world.program, *words) as process:
            streams = process.communicate()
        return subprocess.CompletedProcess(words, process.returncode, *streams)

    def _log(self):
        return (self.world.root / "strace.log").read_text(errors="replace")


def drill_saving(drill, faults_for):
    """Each drill fails every step with each of `faults_for(index)`, and returns the count."""
    drill.save_state()
    return _at_every_step(drill, drill.build_words(), drill.world.cache, faults_for, survives=True)


def drill_replaying(drill, faults_for):
    drill.world.snapcache(*drill.build_words(), check=True)
    drill.save_state()
    return _at_every_step(drill, drill.build_words(), drill.world.root, faults_for)


def drill_write_back(drill, faults_for):
    drill.save_state()
    words = drill.build_words("--backend", "overlay")
    return _at_every_step(drill, words, drill.world.work, faults_for)


def drill_collecting(drill, faults_for):
    world = drill.world
    world.run("head -c 900000 /dev/urandom > evicted", check=True)
    drill.reset_workspace()
    world.snapcache(*drill.build_words(), check=True)
    layer = world.cache / "cache/v1/layers" / ("0" * 64)
    layer.mkdir(parents=True)
    (layer / "file").write_text("x")
    os.utime(layer, (0, 0))
    drill.save_state()
    return _at_every_step(drill, ("gc", "--max-size", "1M"), world.cache, faults_for)


DRILLS = {
    "saving": drill_saving,
    "replaying": drill_replaying,
    "write-back": drill_write_back,
    "gc": drill_collecting,
}


def kill_at_random(drill, kills, seed):
    """Kills misses, hits, write-backs and collections on one cache that is never reset."""
    chance = random.Random(seed)
    commands = (
        drill.build_words("--refresh"),
        drill.build_words(),
        drill.build_words("--refresh", "--backend", "overlay"),
        ("gc", "--max-size", "0"),
    )
    seconds = []
    for words in commands:
        drill.reset_workspace()
        began = time.monotonic()
        drill.world.snapcache(*words, check=True)
        seconds.append(time.monotonic() - began)
    done = 0
    while done < kills:
        which = chance.randrange(len(commands))
        drill.reset_workspace()
        # The first half of a short command is Python starting.
        if drill.kill_after(commands[which], seconds[which] * chance.uniform(0.4, 1.1)):
            done += 1
            drill.check_recovery((done, commands[which]), was_killed=True)
        else:
            seconds[which] *= 0.9
    return done


def _at_every_step(drill, words, within, faults_for, *, survives=False):
    """`survives`: an error may not even fail the command that meets it."""
    count = 0
    for step, fault, result in drill.failures(words, within, faults_for):
        context = (step, fault, result.stderr)
        if fault == ERROR and words[0] == "run" and (survives or result.returncode == 0):
            drill.check_result(result, context)
        elif fault == ERROR:
            assert result.returncode in (0, 125), context
        drill.check_recovery(context, was_killed=fault == KILL)
        count += 1
    return count
