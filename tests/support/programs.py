"""Random shell programs, each with a history of edits, runs, kills and second checkouts.

A program is a tree of parts that prints as the steps of a golden case. It keeps within
docs/assumptions.md: it shows no time, inode number or unsorted listing, and never cuts up, encodes
or counts a checkout's path. Programs that run at once don't race, so the plain command has one
result.
"""

import random
from typing import NamedTuple

from support.kills import BLOWS
from support.subtasks import DECLARED

TOOLS = ("cc", "as", "ld", "make")
PATHS = ["a", "b", "c", "d", "d/a", "d/b", "d/e", "d/e/a", "l", "l/a", "n", "n/a"]
# The commas let a C source include these files.
START = ["mkdir -p d/e", "echo 1, >a", "echo 2, >b", "echo 3, >d/a", "echo 4, >d/e/a", "ln -s d l"]

# In a step, {p} and {q} are paths, and {n} is a digit. None may hold a single quote.
READS = [
    "cat {p}",
    "ls {p}",
    "ls -F",
    "echo {p}/*",
    "stat -c %F,%a {p}",
    "stat -Lc %F,%a {p}",
    "readlink {p}",
    "cmp -s {p} {q}",
    "find {p} -type f | sort",
    "(cd {p} && cat a ../b)",
    "(cd {p})",
    "cat {p} 2>&1",
    "read -r line <{p} && echo $line",
    "[ -e {p} ] && echo yes",
    "[ -L {p} ] && echo link",
    "[ -w {p} ] && echo writable",
    "[ -x {p} ] && echo executable",
    "[ -s {p} -a -f {p} ] && echo full",
    "echo $V",
]
WRITES = [
    "cat {p} >{q}",
    "echo {n}, >{p}",
    "echo {n}, >>{p}",
    "echo {n}, >{p}.t && cat {p}.t >{q} && rm {p}.t",
    "(set -C; echo {n}, >{p})",
    "echo {n}, >t && mv -f t {p}",
    "cp {p} {q}",
    "cp -f {p} {q}",
    "install -m {mode} {p} {q}",
    # Never into itself: how far that gets depends on inode numbers.
    "[ -L c ] || cp -r d c",
    "mv -f {p} {q}",
    "mv -fT {p} {q}",
    "ln -s {p} {q}",
    "ln -sfn {p} {q}",
    "chmod {mode} {p}",
    "[ -d {p} ] || echo {n}, >{q}",
    "[ -e {p} ] || cp {q} {p}",
    "rm -f {p}",
    "rm -rf {p}",
    "rm -rf {p}; mkdir -p {p}; echo {n}, >{p}/a",
    "rm -f {p}; echo {n}, >{p}",
    "rmdir {p}",
    "mkdir {p}",
    "mkdir -p {p}",
    "touch {p}",
    "truncate -s 1 {p}",
    "sed -i s/^1/9/ {p}",
]
# In an overlay, hard-linked twins part when one is written: a declared difference.
HARD_LINKS = ["ln {p} {q}", "ln -f {p} {q}", "ln {p} {q} && rm {p}"]
# Only where no file holds a checkout's path.
ROOTLESS = ["wc -c <{p}", "stat -Lc %s {p}/a", "echo {n} 1<>{p}"]
# realpath never ends on a loop of links that makes the path grow.
ROOTED_READS = ["echo $PWD/{p}", "cat $PWD/{p}", "[ -e {p} ] && realpath {p}", "cat ../up"]
ROOTED_WRITES = ["echo $PWD/{q} >{p}", "ln -sfn $PWD/{p} {q}", "ln -sfn ../{p} {q}"]
ASSEMBLERS = ["as -Id x.s -o {p}", "as -Id x.s -o x.o && ld -r x.o -o {p}"]
COMPILERS = [
    "cc -Il -In -c m.c -o {p}",
    "cc -In -Id -E -P m.c",
    "cc -Id -S -MD $PWD/m.c",
    "cc -Id -g -c m.c",
    "cc -Id -g -ffile-prefix-map=$PWD=. -c m.c",
    "make -skj2",
]
EDITS = [
    "echo {n}, >{p}",
    "rm -rf {p}",
    "rm -rf {p}; mkdir {p}",
    "rm -rf {p}; echo {n}, >{p}",
    "rm -rf {p}; ln -s {q} {p}",
    "chmod {mode} {p}",
    "[ -f {p} ] || chmod g+s {p}",
]
SOURCES = {
    "x.s": ['.incbin "a"', '.incbin "b"'],
    "m.c": ["int v[] = {", "#include <a>", '#if __has_include("c")', "5", "#endif", "};"],
    "Makefile": [
        "all.o: m.o x.o; ld -r $^ -o $@",
        "m.o: m.c; cc -Id -c $<",
        "x.o: b; as x.s -o $@",
    ],
}

# How one script starts others. The second of a pipe touches no file, or it would race the first.
CALLS = [
    "{x}",
    "{x}",
    "{x}; {y}",
    "{x} && {y}",
    "{x} >log; cat log",
    "{x} | cat",
    "{x} | ./other filter",
    "echo {n} | {x}",
    'echo "$({x})"',
    "{x} >>log 2>&1; {y} >>log 2>&1",
    "{x} >/dev/null",
    "V={n} {x}",
    "{{ {x} 3>&-; echo {n}, >&3; }} 3>>{p}",
    "(umask 077; {x})",
]
# Those that run at once keep to their own folders, but for what SHARING does.
PARALLEL = (
    "(cd one && ../other {n}) >log1 2>&1 & (cd two && ../other 1) >log2 2>&1; wait; "
    "cat log1 log2; [ ! -e added ] || sort -o added added"
)
SHARING = ["cat ../common", "mkdir -p ../made", "echo $1 >>../added"]
MODES = ["700", "755", "555", "u+rx", "u=rwX"]
# With these, only root can compare the two trees.
CLOSED_MODES = ["600", "300", "200"]
CHECKOUTS = ["copy", "far/away/work"]
_HERE = "…"


class Part(NamedTuple):
    """`form`, with its parts in the place of the ellipsis. Any of those can be left out."""

    form: str
    parts: tuple = ()
    # Whether it still makes sense without its form.
    is_wrapper: bool = False

    def __str__(self):
        return self.form.replace(_HERE, "; ".join(map(str, self.parts)) or ":")

    def smaller(self):
        """Each way to make it one step simpler, the larger steps first."""
        if self.is_wrapper:
            yield Part(_HERE, self.parts)
        for parts in _smaller(self.parts):
            yield self._replace(parts=parts)


class Program(NamedTuple):
    command: Part
    history: tuple

    def steps(self):
        lines = list(map(str, self.history))
        for index, line in enumerate(lines):
            if line.startswith(("run", "kill")):
                lines[index] += f" {self.command}"
                break
        return "\n".join(lines)

    def smaller(self):
        yield from (self._replace(history=history) for history in _smaller(self.history))
        yield from (self._replace(command=command) for command in self.command.smaller())


def _smaller(parts):
    for index in reversed(range(len(parts))):
        yield parts[:index] + parts[index + 1 :]
    for index, part in enumerate(parts):
        for simpler in part.smaller():
            yield (*parts[:index], simpler, *parts[index + 1 :])


def generate(seed, backend, user=None):
    """`user` is the one that root runs it as, if any."""
    return _Generator(random.Random(seed), backend, user).program()


class _Generator:
    """Each program has only some of the features, paths and steps, so that those meet often."""

    def __init__(self, rng, backend, user):
        self.rng = rng
        self.is_native = backend == "native"
        self.has_scripts = self.chance(0.8)
        self.is_nested = self.has_scripts and self.chance(0.4)
        self.is_parallel = self.has_scripts and self.chance(0.2)
        self.has_kill = self.chance(0.25)
        self.has_checkout = self.chance(0.4)
        self.paths = rng.sample(PATHS, rng.randint(2, 5))
        self.tools = []
        if self.chance(0.3):
            self.tools = rng.sample(COMPILERS if self.chance(0.4) else ASSEMBLERS, 1)
            self.paths.append(rng.choice(["a", "b", "d/a"]))
        self.reads = rng.sample(READS, 4)
        self.writes = rng.sample(WRITES, 5)
        if self.is_native and self.chance(0.3):
            self.writes.append(rng.choice(HARD_LINKS))
        if not self.has_checkout:
            self.writes.append(rng.choice(ROOTLESS))
        self.modes, self.edit_steps = MODES, EDITS
        if user and self.chance(0.3):
            self.modes = ["755", "555", *CLOSED_MODES]
            self.edit_steps = EDITS + ["chmod {mode} {p}", "chmod {mode} d"] * 2
        self.local_steps = self.reads + self.writes
        if self.has_checkout:
            self.reads += rng.sample(ROOTED_READS, 2)
            self.writes += rng.sample(ROOTED_WRITES, 2)

    def chance(self, share):
        return self.rng.random() < share

    def program(self):
        rng = self.rng
        preparation = self.scripts() + self.sources()
        callees = ["./step", "./outer"] if self.is_nested else ["./step"]
        parts = self.steps(0, 2) + self.calls(callees) if self.has_scripts else self.steps(1, 6)
        parts += [Part(self.filled(PARALLEL))] * self.is_parallel
        parts += self.steps(1, 1, self.tools) if self.tools else []
        # A new turn makes the command miss, so that only its subtasks can be replayed.
        command = Part(f"{_HERE}; :", (Part("read -r _ <turn"), *self.shuffled(parts)))
        history = [Part("flags --pass-env HALT")] * self.has_kill
        history += [_do(*preparation, self.reset(), Part("echo 0 >turn"), Part(". ./reset"))]
        runs = rng.randint(4, 5)
        kill_at, move_at = rng.choice([0, 0, 1, 2]), rng.randint(1, 3)
        for run in range(runs):
            if self.has_checkout and run == move_at:
                history += self.move()
            if run:
                history += self.edits(run)
            if self.has_kill and run == kill_at:
                history.append(self.kill())
            history.append(Part("run"))
        return Program(command, tuple(history))

    def filled(self, pattern, **more):
        rng = self.rng
        p, q = rng.sample(self.paths, 2)
        return pattern.format(p=p, q=q, n=rng.randint(1, 3), mode=rng.choice(self.modes), **more)

    def steps(self, fewest, most, patterns=None):
        """Some messages name a temporary file, so only the failure is compared."""
        patterns = patterns or self.reads + self.writes
        return [
            Part(f"{{ {_HERE}; }} 2>/dev/null || echo failed", (Part(self.filled(pattern)),), True)
            for pattern in self.rng.choices(patterns, k=self.rng.randint(fewest, most))
        ]

    def calls(self, callees):
        rng = self.rng
        names = [callees[-1], *rng.choices(callees, k=rng.randint(0, 1))]
        return [
            Part(self.filled(rng.choice(CALLS), x=f"{name} {rng.randint(1, 2)}", y="./step 2"))
            for name in names
        ]

    def shuffled(self, parts):
        # A shell outlives its subshell, and may then end well with a part of its work undone.
        halt = Part("$HALT" if self.chance(0.2) else "($HALT; echo survived)")
        parts = parts + [halt] * (self.has_kill and self.chance(0.8))
        return self.rng.sample(parts, len(parts))

    def scripts(self):
        if not self.has_scripts:
            return []
        step = self.steps(1, 3)
        step.append(Part(f"[ $1 = 1 ] || {{ {_HERE}; }}", tuple(self.steps(1, 2)), True))
        if self.chance(0.1):
            step.append(Part(self.filled("[ -e {p} ] || exit {n}")))
        if self.tools and self.chance(0.3):
            step += self.steps(1, 1, self.tools)
        other = self.steps(1, 3, self.local_steps) + self.steps(0, 2, SHARING)
        parts = [
            _file("snapcache.toml", f"always-subtasks = {list(DECLARED)}".replace("'", '"')),
            _script("step", self.shuffled(step)),
            _script("other", [Part("[ $1 != filter ] || exec cat"), *self.shuffled(other)]),
        ]
        if self.is_nested:
            parts.append(_script("outer", self.shuffled(self.steps(0, 2) + self.calls(["./step"]))))
        return parts

    def sources(self):
        return [_file(name, *lines) for name, lines in SOURCES.items() if self.tools]

    def reset(self):
        """Writes the script that brings back the first state."""
        start = list(map(Part, START))
        parts = [
            Part("chmod -R u+rwX ."),
            Part("rm -rf [a-dlnt] log* *.[ot] m.[sd] one two made added"),
        ]
        if self.is_parallel:
            parts.append(Part("mkdir one two; echo 0 >common"))
            parts += [Part(f"(cd {name}; {_HERE})", tuple(start)) for name in ("one", "two")]
        parts += start + self.steps(0, 2, self.writes + self.edit_steps)
        return Part(f"echo '{_HERE}' >reset", tuple(parts))

    def edits(self, run):
        parts = [Part(". ./reset")] * self.chance(0.8)
        if self.chance(0.5):
            parts += self.steps(1, 2, self.edit_steps if self.chance(0.7) else self.writes)
        if self.is_parallel and self.chance(0.4):
            parts.append(Part(f"(cd one; {_HERE})", tuple(self.steps(1, 1, EDITS))))
            parts += [Part(f"echo {run} >common")] * self.chance(0.3)
        if self.has_checkout and self.chance(0.2):
            parts.append(Part(f"echo {run} >../up"))
        if (self.has_scripts or self.tools) and self.chance(0.25):
            parts.append(Part(f"echo {run} >turn"))
        return [_do(*parts)] * bool(parts) + [Part(f"env V={run % 2}")] * self.chance(0.05)

    def move(self):
        checkout = self.rng.choice(CHECKOUTS)
        copying = Part(f"mkdir -p ../{checkout}; cp -a . ../{checkout}")
        return [_do(Part("chmod -R u+rX ."), copying), Part(f"cd {checkout}")]

    def kill(self):
        # A write-back that is cut short is rightly mentioned by the next run, so only in place.
        is_timed = self.is_native and self.chance(0.25)
        return Part(f"kill:{self.rng.randint(10, 150) if is_timed else self.rng.choice([*BLOWS])}")


def _do(*parts):
    return Part(f"do {_HERE}", parts)


def _file(name, *lines):
    return Part("printf '%s\\n' " + " ".join(f"'{line}'" for line in lines) + f" >{name}")


def _script(name, parts):
    form = f"printf '%s\\n' '#!/bin/sh' '{_HERE}; :' >{name}; chmod +x {name}"
    return Part(form, tuple(parts))
