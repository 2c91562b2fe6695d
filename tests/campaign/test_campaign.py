"""The campaign's own machinery. The programs are tested in tests/run/test_property.py."""

import subprocess
import sys
import tomllib

import pytest

from campaign.trials import golden_case, shrunk
from support.golden import play
from support.programs import TOOLS, Part, generate
from support.tools import need
from support.twin import DifferenceError, Twin
from support.world import REPOSITORY


def test_it_goes_on_where_it_stopped(world):
    need(*TOOLS)

    def campaign(count):
        argv = (sys.executable, "-m", "campaign.main", "0", count, "--folder", world.root)
        done = subprocess.run(argv, cwd=REPOSITORY / "tests", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.splitlines()

    campaign("1")
    (journal,) = world.root.glob("*/journal.jsonl")
    with journal.open("a") as file:
        file.write('\n{"seed": 1, "cou')
    first, *_, last = campaign("2")
    assert first.startswith("1 of 2 programs")
    assert last.startswith("2 programs, ")
    assert last.endswith(" 0 differences")
    assert journal.read_text().count('"seed": 0') == 1


def test_a_difference_shrinks_to_a_golden_case_that_fails(world):
    program, stamp = generate(1, "native"), "date +%N"
    parts = (*program.command.parts, Part("(cd . && …)", (Part(stamp),), is_wrapper=True))
    program = program._replace(command=program.command._replace(parts=parts))
    small = shrunk(program, lambda candidate: stamp in candidate.steps())
    (case,) = tomllib.loads(golden_case(1, "native", small, ["a note"])).values()
    assert case["steps"] == f"run {stamp}; :\n"
    with pytest.raises(DifferenceError):
        play(Twin(world), case["steps"])
