"""Edits, git commands on both sides and applies, in a seeded order. Nothing may be lost.

Each edit appends a new word to a file, so a version that is lost is a word that is gone.
"""

import os
import random

import pytest

from support.repositories import advised_merges, assert_sound, prepare

SEEDS = int(os.environ.get("PROPERTY_SEEDS", "1"))
FILES = ("a", "b", "c", "d/e")
# Any may fail, as it may for a user. None throws work away.
COMMANDS = (
    *("git commit -qam {word}",) * 3,
    "git add {file}",
    "git add {file} && git commit -qm {word}",
    "git commit -q --amend -m {word}",
    "git reset -q --soft HEAD~",
    "git stash -qm {word}",
    "git stash pop -q",
    "git switch -qc {branch}",
    "git switch -q {branch}",
    "git switch -q --detach",
    "git merge -q {branch}",
    "git tag {branch}-tag",
    "git status",
    "git gc -q --prune=now",
)
REACHABLE = "git rev-list --all $(git stash list --format=%H)"
CONTENTS = """cat $(find . -name .git -prune -o -type f -print)
    git rev-list --objects --all --reflog --indexed-objects --no-object-names |
    git cat-file --batch"""


class Machine:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.words, self.commits, self.steps = set(), set(), []
        # All that a side has ever had within reach, and so may have amended or dropped.
        self.seen_by_fork, self.seen_by_host = set(), set(world.sh(REACHABLE).split())

    def script(self):
        """A few steps. It prints each commit that HEAD passes."""
        lines = []
        for _ in range(self.random.randint(1, 4)):
            word, file = f"word{self.random.getrandbits(40):010x}", self.random.choice(FILES)
            if self.random.random() < 0.6:
                lines.append(f"mkdir -p d; echo {word} >>{file}")
                self.words.add(word)
            branch = self.random.choice(("main", "one", "two"))
            command = self.random.choice(COMMANDS).format(word=word[4:], file=file, branch=branch)
            lines.append(f"{{ {command}; }} >/dev/null 2>&1 || true; git rev-parse HEAD")
        return "\n".join(lines)

    def on_host(self):
        self.steps.append(("host", script := self.script()))
        seen, _, passed = self.world.sh(f"{REACHABLE}; echo -; {script}").partition("-")
        self.commits.update(passed.split())
        self.seen_by_host.update(seen.split(), passed.split())

    def in_fork(self):
        self.steps.append(("fork", script := self.script()))
        seen, _, passed = self.world.inside(f"{REACHABLE}; echo -; {script}").partition("-")
        self.commits.update(passed.split())
        self.seen_by_fork.update(seen.split(), passed.split())

    def apply(self):
        world = self.world
        hosts = set(world.sh(REACHABLE).split())
        forks = set(world.inside(REACHABLE).split())
        self.seen_by_fork |= forks
        result = world.apply()
        self.steps.append(("apply", result.stderr.decode()))
        assert result.returncode == 0 or b"conflict" in result.stderr or advised_merges(result)
        assert b"can't be brought back" not in result.stderr
        assert_sound(world)
        unseen = (hosts - self.seen_by_fork) | (forks - self.seen_by_host)
        assert unseen <= set(world.sh(REACHABLE).split())
        assert self.commits <= set(world.sh("git rev-list --all --reflog").split())
        contents = world.call("sh", "-c", CONTENTS).stdout
        assert {word for word in self.words if word.encode() not in contents} == set()
        self.seen_by_host |= forks
        for merge in advised_merges(result):
            if self.random.random() < 0.5:
                self.steps.append(("host", merge))
                world.call("sh", "-c", merge)

    def play(self, count):
        self.in_fork()
        for _ in range(count):
            self.random.choice(
                (self.on_host, self.on_host, self.in_fork, self.in_fork, self.apply)
            )()
        self.apply()


def play(world, layout, backend, seed, count):
    machine = Machine(prepare(world, layout, backend), f"{layout} {backend} {seed}")
    try:
        machine.play(count)
    finally:
        for side, text in machine.steps:
            print(f"# {side}\n{text}")


def test_a_short_run(world, backend):
    play(world, "plain", backend, "short", 10)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("layout", ["plain", "linked", "submodule"])
def test_a_long_run(world, layout, backend, seed):
    play(world, layout, backend, seed, 30)
