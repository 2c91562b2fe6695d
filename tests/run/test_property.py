"""Random programs, with edits, kills and second checkouts, against plain execution.

These are a few of the programs that `scripts/campaign` plays, here through the installed command.
"""

import os
from collections import Counter

import pytest

from support.golden import play
from support.programs import TOOLS, generate
from support.tools import need
from support.twin import Twin
from support.world import World, need_overlay

PROGRAMS = 10


@pytest.mark.parametrize(
    ("backend", "user", "first_seed"),
    [("native", None, 0), ("native", "nobody", 10), ("overlay", None, 20)],
)
def test_no_run_differs_from_the_plain_one(request, backend, user, first_seed):
    need(*TOOLS)
    if backend == "overlay":
        need_overlay()
    user = user if os.geteuid() == 0 else None
    identity = (request.getfixturevalue("program_for_anyone"), user) if user else ()
    counts = Counter()
    for seed in range(first_seed, first_seed + PROGRAMS):
        world, steps = World(*identity), generate(seed, backend, user).steps()
        print(f"seed {seed}:\n{steps}")
        try:
            counts += play(Twin(world, ("--backend", backend)), steps)
        finally:
            world.close()
    assert counts["hits"] >= PROGRAMS / 2
    assert counts["replayed"] >= PROGRAMS / 2
    assert counts["elsewhere"]
