"""`snapcache run` beside the plain command and the other task caches."""

import itertools
import os
import random
import statistics
import time
from pathlib import Path

from harness import (
    SETTLING_SECONDS,
    SNAPCACHE,
    Contender,
    call,
    figure_row,
    race,
    ratio_row,
    run_module,
    run_workloads,
)
from peers import NX, OURS, PEERS, PLAIN, TURBO, TURBO_BINARY, WIREIT, Build, Project
from support.projects import brotli_sources, typescript

# For tuning: a factor on every count of rounds, and a switch that leaves the peers out.
ROUNDS_FACTOR = float(os.environ.get("BENCH_ROUNDS", "1"))
RIVALS = () if os.environ.get("BENCH_NO_PEERS") else PEERS
SCRIPT = Build("sh build.sh")
MAKE = Build("make -s -j2")
BARE_PYTHON = "python -c pass"
MISS, HIT, RESTORE = "miss", "hit", "hit with outputs deleted"


class Field:
    """One workload, set up once for each tool. Every run's files must equal the plain run's."""

    def __init__(self, folder, name, build, files, tools, packages=()):
        self.name = name
        self.projects = [Project(folder, tool, build, files) for tool in (PLAIN, OURS, *tools)]
        self.plain, self.ours = self.projects[:2]
        for project, package in itertools.product(self.projects, packages):
            project.install(package)
        self.revisions = itertools.count(1000)
        self.expected = None

    def warm_up(self):
        """Leaves out the cost of a first start, such as hashing the toolchain."""
        time.sleep(SETTLING_SECONDS)
        for project in self.projects:
            project.run_to_miss()

    def misses(self, edit, rounds, projects=None):
        """`edit(number)` gives the files that change before a round."""
        edits = {}

        def prepare(project):
            if project is self.plain:
                edits.update(edit(next(self.revisions)))
            project.write(edits)
            project.remove_outputs()

        def contender(project):
            return Contender(
                project.run_to_miss, lambda: prepare(project), check=lambda: self._check(project)
            )

        return self._race({p.tool.name: contender(p) for p in projects or self.projects}, rounds)

    def settle(self):
        """Commits and ages the last edit, so that git's index and the stat cache are trusted."""
        time.sleep(SETTLING_SECONDS)
        for project in self.projects[1:]:
            project.commit()
            # snapcache may need one more real run, where the command looks at its old outputs.
            project.run()

    def hits(self, rounds, *, restoring, projects=None, **others):
        def contender(project):
            prepare = project.remove_outputs if restoring else lambda: None
            return Contender(
                project.run, prepare, project.tool.says_hit, lambda: self._check(project)
            )

        contenders = {p.tool.name: contender(p) for p in projects or self.projects[1:]}
        return self._race(contenders | others, rounds)

    def rows(self, case, times, at_most=None, aim=None):
        """`at_most` and `aim` are {peer's name: ratio}."""
        for peer in times:
            if peer != OURS.name:
                goals = {"at_most": (at_most or {}).get(peer), "aim": (aim or {}).get(peer)}
                yield ratio_row(f"{self.name}: {case}", times, OURS.name, peer, **goals)

    def _race(self, contenders, rounds):
        return race(contenders, max(1, round(rounds * ROUNDS_FACTOR)), warm_up=False)

    def _check(self, project):
        outputs = project.outputs()
        if project is self.plain:
            self.expected = outputs
        if not outputs or outputs != self.expected:
            raise RuntimeError(f"{project.tool.name} left other files than the plain command")


def tiny(folder):
    files = {"build.sh": "mkdir -p dist && cp src/note.txt dist/note.txt\n", "src/note.txt": "0"}
    field = Field(folder, "tiny", SCRIPT, files, RIVALS)
    field.warm_up()
    times = field.misses(lambda number: {"src/note.txt": str(number)}, 15)
    yield from field.rows(MISS, times, {peer.name: 1.0 for peer in PEERS})
    milliseconds = round(statistics.median(times[OURS.name]) * 1000, 1)
    yield figure_row("tiny: time of a miss", milliseconds, "ms", aim=100)

    field.settle()
    yield from field.rows(HIT, field.hits(15, restoring=False))
    yield from field.rows(RESTORE, field.hits(15, restoring=True))
    python = [Path(SNAPCACHE).with_name("python"), "-c", "pass"]
    bare = {BARE_PYTHON: Contender(lambda: call(python, field.ours.root, field.ours.env))}
    times = field.hits(50, restoring=False, projects=[field.ours], **bare)
    yield from field.rows("start-up of a hit", times, {BARE_PYTHON: 2.0}, {BARE_PYTHON: 1.5})


def tsc(folder):
    files = typescript(200)
    build = Build("tsc", ("src/**", "tsconfig.json"))
    field = Field(folder, "tsc, 200 files", build, files, RIVALS, ["typescript"])

    def edit(number):
        return {"src/m0.ts": files["src/m0.ts"].replace("111", str(number))}

    field.warm_up()
    times = field.misses(edit, 7)
    yield from field.rows(MISS, times, {PLAIN.name: 1.15}, {PLAIN.name: 1.05})
    field.settle()
    goals = {TURBO.name: 0.333, PLAIN.name: 0.04}, {TURBO_BINARY.name: 1.0}
    yield from field.rows(HIT, field.hits(15, restoring=False), *goals)
    yield from field.rows(RESTORE, field.hits(15, restoring=True), *goals)
    times = field.hits(3, restoring=True, projects=[field.plain, field.ours])
    yield from field.rows(RESTORE, times, *goals)


def many_files(folder):
    def sources(number):
        """All new in each round, so that no cache has any of it stored. About 1 kB a file."""
        noise = random.Random(number)
        return {
            f"src/d{n // 100}/f{n}.txt": f"{noise.randbytes(128).hex()}\n" * 4 for n in range(5000)
        }

    files = {"build.sh": "mkdir -p dist && cp -R src/. dist\n", **sources(0)}
    field = Field(folder, "5,000 files", SCRIPT, files, RIVALS)
    field.warm_up()
    times = field.misses(sources, 7)
    yield from field.rows(MISS, times, {WIREIT.name: 1.0, NX.name: 1.0}, {TURBO.name: 1.0})
    field.settle()
    goals = {TURBO.name: 1.0}, {TURBO_BINARY.name: 1.0}
    yield from field.rows(HIT, field.hits(9, restoring=False), *goals)
    yield from field.rows(RESTORE, field.hits(7, restoring=True), *goals)


def _makefile(sources, flags, link):
    return (
        f"OBJECTS = $(patsubst %.c,dist/%.o,$(wildcard {sources}))\n"
        f"dist/result: $(OBJECTS)\n\t$(CC) -o $@ $^ {link}\n"
        f"dist/%.o: %.c\n\tmkdir -p $(@D) && $(CC) {flags} -c -o $@ $<\n"
    )


def _compile(folder, name, files, edited, rounds, **goals):
    def edit(number):
        """Every source changes, or its compiler would be replayed as a subtask."""
        sources = {path: os.fsdecode(text) for path, text in files.items() if path.endswith(".c")}
        commented = {path: f"{text}/* {number} */\n" for path, text in sources.items()}
        return commented | {edited: f"int revision = {number};\n"}

    field = Field(folder, name, MAKE, files, ())
    field.warm_up()
    times = field.misses(edit, rounds)
    yield from field.rows(MISS, times, **goals)


def brotli(folder):
    makefile = _makefile("common/*.c dec/*.c enc/*.c", "-O2 -Iinclude -fPIC", "-shared -lm")
    files = brotli_sources() | {"Makefile": makefile, "common/revision.c": "int revision;\n"}
    goals = {"at_most": {PLAIN.name: 1.15}, "aim": {PLAIN.name: 1.05}}
    yield from _compile(folder, "brotli, make -j2", files, "common/revision.c", 5, **goals)


def tiny_c(folder):
    header = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
    files = {f"f{n}.c": f'{header}int f{n}(void) {{ return puts("{n}"); }}\n' for n in range(39)}
    files["main.c"] = f"{header}int main(void) {{ return 0; }}\n"
    files["revision.c"] = "int revision;\n"
    files["Makefile"] = _makefile("*.c", "", "")
    yield from _compile(folder, "41 tiny C files, make -j2", files, "revision.c", 5)


WORKLOADS = {"tiny": tiny, "tsc": tsc, "files": many_files, "brotli": brotli, "tiny-c": tiny_c}


def measure(folder, *names):
    return run_workloads(folder, WORKLOADS, names)


if __name__ == "__main__":
    run_module(measure)
