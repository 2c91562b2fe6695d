"""After a fault at any step of a writer no byte is lost, and one command gives the plain result."""

import json
import os
import random
import re
import signal
import subprocess
from itertools import cycle
from pathlib import Path

import pytest

from snapcache_store.files import remove_tree
from support import fault_server
from support.wasm import FIXTURES, compile_c, step_words
from support.world import need_overlay, tree_of

FILES = "a b doomed log photos/1 photos/deep/2 locked/f file-to-folder folder-to-file/x"
START = (
    f"mkdir -p photos/deep locked folder-to-file; for f in {FILES}; do echo $f > $f; done; "
    "chmod 555 locked; ln -s a link"
)
# It moves a folder, swaps two files, writes in a read-only folder, and changes two kinds.
CHANGE = (
    "exec 2>/dev/null; mv photos pictures; mv a t; mv b a; mv t b; rm doomed; echo more >> log; "
    "chmod 755 locked; echo made > locked/new; chmod 500 locked; ln -sfn b link; "
    "mv file-to-folder t; mkdir file-to-folder; mv t file-to-folder/y; "
    "mv folder-to-file/x t; rmdir folder-to-file; mv t folder-to-file; echo ended"
)
GUEST_STEPS = (
    "rename photos pictures", "rename a t", "rename b a", "rename t b", "unlink doomed",
    "append log more", "write new made",
)  # fmt: skip
GUEST_CHANGE = (
    "mv photos pictures; mv a t; mv b a; mv t b; rm doomed; printf more >> log; printf made > new"
)
SETUP = "mkdir -p node_modules/dep gen; cp b node_modules/a; cp a node_modules/dep/b; cp a gen/g"


class Server:
    def __init__(self, world):
        self._world = world
        source = Path(fault_server.__file__).read_text()
        python = Path(world.program).with_name("python")
        self.process = world.start(
            python, "-c", source, stdin=subprocess.PIPE, stderr=None, cwd=world.root
        )

    def __call__(self, *words, fault="", step=0, lasts=False):
        data = self._world.cache / "data/v1"
        request = {
            "words": words,
            "folder": str(self._world.work),
            "watched": list(map(str, (self._world.work, data / "forks", data / "writes"))),
            "fault": fault,
            "step": step,
            "lasts": lasts,
        }
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        reply = json.loads(self.process.stdout.readline())
        assert "Traceback" not in reply["said"], reply["said"]
        return reply

    def check(self, *words):
        reply = self(*words)
        assert reply["status"] == 0, (words, reply["said"])
        return reply["said"]


class Writer:
    """`words` make the workspace what the shell line `plain` makes it."""

    start, plain = START, CHANGE
    # Whether it does more to the workspace when it is run a second time.
    accumulates = True

    def __init__(self, world, server, *flags):
        self.world, self.server, self.flags = world, server, flags

    def prepare_once(self):
        pass

    def reset(self):
        data = self.world.cache / "data/v1"
        for folder in (self.world.work, data / "forks", data / "writes"):
            remove_tree(bytes(folder))
        self.world.sh(f"mkdir work; cd work; {self.start}", cwd=self.world.root)

    def finishing_words(self, reply):
        assert reply["status"] != 125 or re.search("run (it )?again|next run", reply["said"])
        return self.words()


class WriteBack(Writer):
    def words(self):
        return (*self.flags, "-q", "--", "sh", "-c", CHANGE)

    def finishing_words(self, reply):
        kept = [fork["name"] for fork in json.loads(self.server.check("forks", "list", "--json"))]
        if "ended" not in reply["said"]:
            assert kept == []
            return self.words()
        if reply["status"] == 125 and not kept:
            # The data folder has no room even for a link to them.
            folder = re.search(
                r"the changed files are in (\S+);.* run the command again", reply["said"]
            )
            assert Path(folder[1], "work/locked/new").read_text() == "made\n"
        elif reply["status"] == 125 or "writing to" in reply["said"]:
            assert f"`snapcache forks apply {kept[0]}`" in reply["said"]
        # A kill at the first step is one during the command, and the last ones clear the fork away.
        is_done = any(re.fullmatch("unlink .*/state", step) for step in reply["steps"][:-1])
        assert kept or is_done or reply["steps"][-1].endswith("/state") or reply["status"] != -9
        if kept:
            return ("forks", "apply", *kept)
        return ("forks", "list") if is_done else self.words()


class Apply(Writer):
    accumulates = False

    def prepare_once(self):
        if not self.flags:
            self._make_fork()
            self.world.sh(
                "chmod -R u+rwX forks/f/work; cp -a forks ../../..", cwd="../cache/data/v1"
            )

    def reset(self):
        super().reset()
        if self.flags:
            self._make_fork()
        else:
            # Unmounting a lasting overlay syncs the whole disk.
            self.world.sh("cp -a ../forks ../cache/data/v1")

    def _make_fork(self):
        self.server.check("fork", "--name", "f", *self.flags, "--", "sh", "-c", CHANGE)

    def words(self):
        return ("forks", "apply", "f")

    def finishing_words(self, reply):
        assert reply["status"] != 125 or "`snapcache forks apply f`" in reply["said"]
        return self.words()


class Materialize(Writer):
    start = "echo a > a; echo b > b; mkdir -p node_modules/old; echo old > node_modules/old/f"
    plain = f"rm -r node_modules; {SETUP}"
    accumulates = False

    def prepare_once(self):
        self.server.check("fork", "--setup", SETUP, "--", "true")

    def words(self):
        return ("fork", "--materialize", "--setup", SETUP)


class Restore(Writer):
    accumulates = False

    def prepare_once(self):
        self.world.sh(CHANGE)
        self.server.check("snapshot", "save", "s")

    def words(self):
        return ("snapshot", "restore", "--force", "s", ".")


class Wasm(Writer):
    plain = f"exec 2>/dev/null; {GUEST_CHANGE}"

    def prepare_once(self):
        self.world.snapcache(*self.words(), check=True)

    def words(self):
        options = (*self.flags, "--in", ".", "--out", ".")
        return ("wasm", *options, "../steps.wasm", "--", *step_words(*GUEST_STEPS))


WRITERS = {
    "fork": (WriteBack, "fork", "--write-back"),
    "fork-copy": (WriteBack, "fork", "--write-back", "--backend", "copy"),
    "run": (WriteBack, "run", "--refresh", "--backend", "overlay"),
    "apply": (Apply,),
    "apply-copy": (Apply, "--backend", "copy"),
    "materialize": (Materialize,),
    "restore": (Restore,),
    "wasm": (Wasm, "--refresh"),
    "wasm-hit": (Wasm,),
}
MAIN_WRITERS = ("fork", "apply", "materialize", "restore", "wasm")
# A fault, whether it lasts, and whether the same command is repeated in place of the advised one.
FAULTS = [
    ("SIGKILL", False, False),
    ("ENOSPC", True, False),
    ("EIO", False, False),
    ("SIGKILL", False, True),
]
SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGXCPU")


class Drill:
    def __init__(self, world, server, name):
        kind, *flags = WRITERS[name]
        self.world, self.server = world, server
        self.writer = writer = kind(world, server, *flags)
        Writer.reset(writer)
        self.before = tree_of(world.work)
        world.call("sh", "-c", writer.plain)
        self.plain = tree_of(world.work)
        world.call("sh", "-c", writer.plain)
        self.twice = tree_of(world.work) if writer.accumulates else self.plain
        Writer.reset(writer)
        writer.prepare_once()
        writer.reset()
        reply = server(*writer.words())
        assert (reply["status"], tree_of(world.work)) == (0, self.plain), reply["said"]
        self.steps = reply["steps"]

    def numbers(self):
        """Without the steps that only fill or remove a private copy."""
        private = re.compile(r"/forks/[^/]+/(copy|work|upper/.snapcache-applied)/")
        return [n for n, step in enumerate(self.steps, 1) if not private.search(step)]

    def play(self, number, fault, lasts, repeats):
        writer = self.writer
        writer.reset()
        reply = self.server(*writer.words(), fault=fault, step=number, lasts=lasts)
        context = (fault, number, reply["steps"][number - 1], reply["said"])
        left = tree_of(self.world.work)
        assert reply["status"] in (0, -getattr(signal, fault) if fault[:3] == "SIG" else 125), (
            context
        )
        is_whole = _without_spares(left) == _without_spares(self.plain)
        assert is_whole or _contents(left) >= _contents(self.before), context
        # Undoing a write in place is a write too, which a disk that stays full may refuse.
        if fault != "SIGKILL" and not (lasts and "a part was written" in reply["said"]):
            assert left == self.plain or (reply["status"] and left == self.before), context
        if reply["status"] == 0:
            return
        words = writer.words() if repeats else writer.finishing_words(reply)
        said = self.server.check(*words)
        # After its commit a write counts as done, and the same command is then a second one.
        is_second = words == writer.words() and self._is_committed(reply, left, fault)
        assert tree_of(self.world.work) == (self.twice if is_second else self.plain), (
            context,
            said,
        )
        assert not list(self.world.cache.glob("data/v1/writes/*")) or words[1] == "list", context
        if not is_second:
            assert not list(self.world.cache.glob("data/v1/forks/unwritten-*/state")), context

    def _is_committed(self, reply, left, fault):
        if fault != "SIGKILL":
            return left == self.plain
        return sum(bool(re.match("write .*/writes/", step)) for step in reply["steps"][:-1]) == 3


def _without_spares(tree):
    """A folder's mode is set after the deletions."""
    return {
        path: (mode[0], content)
        for path, (mode, content, _) in tree.items()
        if ".snapcache-" not in path
    }


def _contents(tree):
    return {content for _, content, _ in tree.values()}


@pytest.fixture
def drill(unprivileged_world, request):
    need_overlay()
    world = unprivileged_world
    if request.param.startswith("wasm"):
        compile_c(FIXTURES / "steps.c", world.root)
    world.env["TMPDIR"] = str(world.root)
    server = Server(world)
    with server.process:
        yield Drill(world, server, request.param)


def cases_of(drill):
    """Each fault at each step, and at every fourth a signal that can be caught."""
    repeating = isinstance(drill.writer, WriteBack)
    faults, numbers = [fault for fault in FAULTS if repeating or not fault[2]], drill.numbers()
    signals = [(n, name, False, False) for n, name in zip(numbers[::4], cycle(SIGNALS))]
    return [(number, *fault) for number in numbers for fault in faults] + signals


@pytest.mark.parametrize("drill", MAIN_WRITERS, indirect=True)
def test_a_fault_at_some_steps(drill):
    cases = cases_of(drill)
    assert len(cases) > 60
    for case in random.Random(1).sample(cases, 8):
        drill.play(*case)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("drill", MAIN_WRITERS, indirect=True)
def test_every_fault_at_every_step(drill):
    for case in cases_of(drill):
        drill.play(*case)


@pytest.mark.slow
@pytest.mark.parametrize("drill", sorted(WRITERS.keys() - MAIN_WRITERS), indirect=True)
def test_a_sample_of_faults_in_a_variant(drill):
    """FAULT_STRIDE=1 tries them all."""
    for case in cases_of(drill)[:: int(os.environ.get("FAULT_STRIDE", 11))]:
        drill.play(*case)
