"""Random shell programs, with random edits between their runs, against plain execution."""

import os
import random

import pytest

from support.subtasks import Build, script
from support.twin import Twin
from support.world import need_overlay

PATHS = ["a", "b", "c", "d", "d/a", "d/b", "d/e", "d/e/a", "l", "l/a", "n", "n/a"]
START = "mkdir -p d/e; echo 1 >a; echo 2 >b; echo 3 >d/a; echo 4 >d/e/a; ln -s d l"
RESET = f"chmod -R u+rwX .; rm -rf ./*; {START}"
STEPS = [
    "cat {p}",
    "cat {p} >{q}",
    "echo {n} >{p}",
    "echo {n} >>{p}",
    "cp {p} {q}",
    # Never into itself: how far that gets depends on inode numbers.
    "[ -L c ] || cp -r d c",
    "mv -f {p} {q}",
    "mv -fT {p} {q}",
    "ln -s {p} {q}",
    "ln -sfn {p} {q}",
    "chmod {mode} {p}",
    "ls {p}",
    "echo {p}/*",
    "stat -c '%F %a' {p}",
    "readlink {p}",
    "[ -e {p} ] && echo yes",
    "[ -s {p} -a -f {p} ] && echo full",
    "[ -d {p} ] || echo {n} >{q}",
    "rm -f {p}",
    "rm -rf {p}",
    "rmdir {p}",
    "mkdir {p}",
    "mkdir -p {p}",
    "touch {p}",
    "truncate -s 1 {p}",
    "sed -i s/1/9/ {p}",
]
# In an overlay, hard-linked twins part when one is written: a declared difference.
NATIVE_STEPS = [*STEPS, "ln {p} {q}"]
# More seeds for a longer hunt: PROPERTY_SEEDS=100 scripts/test -k property
SEEDS = int(os.environ.get("PROPERTY_SEEDS", "2"))
PROGRAMS, RUNS = 7, 6


def program(rng, steps, length):
    lines = (
        rng.choice(steps).format(
            p=rng.choice(PATHS),
            q=rng.choice(PATHS),
            n=rng.randint(1, 3),
            mode=rng.choice(["700", "755", "555", "u+x", "go-r"]),
        )
        for _ in range(length)
    )
    # Some messages name a temporary file, so only the failure is compared.
    return "; ".join(f"({line}) 2>/dev/null </dev/null || echo failed" for line in lines)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize(
    ("backend", "user"),
    [("native", "world"), ("native", "unprivileged_world"), ("overlay", "world")],
)
def test_no_run_differs_from_the_plain_one(request, backend, user, seed):
    if backend == "overlay":
        need_overlay()
    rng = random.Random(f"{backend} {user} {seed}")
    steps = NATIVE_STEPS if backend == "native" else STEPS
    twin = Twin(request.getfixturevalue(user), ("--backend", backend))
    outcomes = []
    for _ in range(PROGRAMS):
        line = program(rng, steps, rng.randint(1, 6))
        for run in range(RUNS):
            edits = [RESET] if run == 0 or rng.random() < 0.6 else []
            edits += [program(rng, steps, rng.randint(1, 3))] if rng.random() < 0.6 else []
            print(f"do {'; '.join(edits)}\nrun {line}")
            twin.do("; ".join(edits))
            outcomes.append(twin.run(line).outcome)
    assert outcomes.count("hit") >= len(outcomes) / 4


# How a tree's root or branch starts its programs. Those that run at once share a file that they
# read, a folder that they make and a file that they add to, and else keep to their own folders.
CALLS = [
    "{x}",
    "{x}; {y}",
    "{x} >log; cat log",
    "{x} | {y} | rev",
    'echo "$({x})"',
    "{x} >>log 2>&1; {y} >>log 2>&1",
    "(cd one && ../{x} >../log1) & (cd two && ../{y} >../log2); wait; cat log1 log2",
]
SHARING = "cat ../common 2>&1; mkdir -p ../made; echo $1 >>../added"
FOLDERS = f"mkdir one two; echo 0 >common; (cd one; {START}); (cd two; {START})"
TREES = 3


def call(rng, steps, callees):
    """A step's own stdout is its log, so the first of a pipe must not race the second for files."""
    pattern = rng.choice(CALLS)
    x, y = (f"{rng.choice(callees)} {rng.randint(1, 2)}" for _ in range(2))
    if "&" in pattern.replace("2>&1", "").replace("&&", ""):
        x, y = (f"./other {rng.randint(1, 2)}" for _ in range(2))
        pattern += "; sort -o added added"
    elif "|" in pattern:
        y = rng.choice(["./outer filter", "cat"])
    return f"{pattern.format(x=x, y=y)}; {program(rng, steps, rng.randint(1, 2))}"


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize(
    ("backend", "user"),
    [("native", "world"), ("native", "unprivileged_world"), ("overlay", "world")],
)
def test_no_tree_of_processes_differs_from_the_plain_one(request, backend, user, seed):
    if backend == "overlay":
        need_overlay()
    rng = random.Random(f"tree {backend} {user} {seed}")
    steps = NATIVE_STEPS if backend == "native" else STEPS
    build = Build(request.getfixturevalue(user), ("--backend", backend))
    reset = f"chmod -R u+rwX .; rm -rf a b c d l n log* one two made added; {START}; {FOLDERS}"
    replayed = 0
    for _ in range(TREES):
        first, second, parallel = (program(rng, steps, rng.randint(1, 4)) for _ in range(3))
        scripts = [
            script("step", f"if [ $1 = 1 ]; then {first}; else {second}; fi"),
            script("other", f"{parallel}; {SHARING if rng.random() < 0.5 else ':'}"),
            script("outer", f"[ $1 = filter ] && exec cat; {call(rng, steps, ['./step'])}"),
        ]
        line = "; ".join(call(rng, steps, ["./step", "./outer"]) for _ in range(2))
        print("do " + "; ".join(scripts))
        build.do("; ".join(scripts))
        for run in range(RUNS):
            edits = [reset] if run == 0 or rng.random() < 0.8 else [":"]
            if rng.random() < 0.6:
                folder = rng.choice([".", ".", "one"])
                edits.append(f"(cd {folder}; {program(rng, steps, 1)}); echo {run % 2} >common")
            print(f"do {'; '.join(edits)}\nrun {line}")
            build.do("; ".join(edits))
            # Half of the runs may hit as a whole, with a record that replayed subtasks went into.
            if run % 2:
                replayed += build.again(line)
            else:
                build.run(f"cat turn; {line}")
    assert replayed >= TREES
