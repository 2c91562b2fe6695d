"""Random shell programs, with random edits between their runs, against plain execution."""

import os
import random

import pytest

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
        script = program(rng, steps, rng.randint(1, 6))
        for run in range(RUNS):
            edits = [RESET] if run == 0 or rng.random() < 0.6 else []
            edits += [program(rng, steps, rng.randint(1, 3))] if rng.random() < 0.6 else []
            print(f"do {'; '.join(edits)}\nrun {script}")
            twin.do("; ".join(edits))
            outcomes.append(twin.run(script).outcome)
    assert outcomes.count("hit") >= len(outcomes) / 4
