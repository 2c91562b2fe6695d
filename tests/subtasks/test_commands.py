"""What `why`, `show`, `stats`, `forget`, `verify`, `export` and `--trace` make of subtasks."""

import json

import pytest

from snapcache.plans.timeline import lanes_of
from snapcache.tracing.trace import Span
from support.subtasks import HEAVY, SETTINGS, script

LINE = "./step a; ./step b; cat turn"


@pytest.fixture
def built(world):
    world.write({"snapcache.toml": SETTINGS, "a": "a\n", "b": "b\n", "turn": "1"})
    world.sh(script("step", "rev $1 >$1.out"))
    world.run(LINE)
    world.sh("rm *.out; echo new >b")
    return world


def test_the_status_line_why_and_show_tell_which_ran(built):
    said = built.snapcache("run", "--", "sh", "-c", LINE).stderr.decode()
    assert said.startswith("snapcache: miss, b changed; 1 of 2 subtasks replayed")
    for command in ("why", "show"):
        lines = built.snapcache(command).stdout.decode().splitlines()
        assert lines[-3:-1] == ["2 subtasks: 1 replayed, 1 ran", "  /bin/sh ./step b"]
        assert lines[-1].endswith("missed: b changed")
    first, _ = built.json("show")["subtasks"]
    assert [change["path"] for change in built.json("show", first["record"])["changes"]] == [
        "a.out"
    ]


def test_stats_count_what_subtasks_cost_and_what_they_save(world):
    world.sh(script("work", HEAVY))
    world.run("./work; echo 1")
    before = world.json("stats")["saved_seconds"]
    assert before < 0
    assert b"time lost" in world.snapcache("stats").stdout
    world.run("./work; echo 2")
    second, first = (run["saved_seconds"] for run in world.json("log"))
    assert first == pytest.approx(before)
    assert world.json("stats")["saved_seconds"] == pytest.approx(first + second)
    assert first < second < 1


def test_forgetting_a_command_forgets_its_subtasks(built):
    built.snapcache("forget", "--", "sh", "-c", LINE, check=True)
    assert built.run(LINE).report["subtasks"]["hit"] == 0


def test_they_are_exported_and_collected_like_any_record(built):
    built.snapcache("export", "--all-records", "-o", str(built.root / "archive"), check=True)
    built.snapcache("gc", "--max-size", "0", check=True)
    assert built.json("stats")["records"] == 0
    built.snapcache("import", str(built.root / "archive"), check=True)
    built.snapcache("fsck", check=True)
    assert built.run(LINE).report["subtasks"]["hit"] == 1


def test_the_trace_holds_each_program_with_its_outcome(built):
    path = built.root / "trace.json"
    built.run(LINE, "--trace", str(path))
    events = {e["args"]["command"]: e for e in json.loads(path.read_text())["traceEvents"]}
    replayed, ran, inner = (events[c] for c in ("/bin/sh ./step a", "/bin/sh ./step b", "rev b"))
    assert (replayed["cat"], ran["cat"], inner["cat"]) == ("hit", "miss", "program")
    assert (ran["args"]["reason"], inner["args"]["parent"]) == ("b changed", ran["args"]["process"])
    assert ran["ts"] < inner["ts"] < inner["ts"] + inner["dur"] < ran["ts"] + ran["dur"]
    refused = built.snapcache("run", "--trace", "no/such/file", "--", "touch", "ran")
    assert b"--trace no/such/file can't be written" in refused.stderr
    assert not (built.work / "ran").exists()


def test_programs_that_overlap_get_lanes_of_their_own():
    spans = [(1, 0, 0, 100), (2, 1, 10, 50), (3, 1, 20, 60), (4, 3, 30, 40), (5, 1, 70, 80)]
    assert lanes_of([Span(pid, parent, (), *times) for pid, parent, *times in spans]) == [
        0,
        0,
        1,
        1,
        0,
    ]


@pytest.fixture
def stale(world):
    """A subtask's record that is wrong: it read a name in /proc, which is no input."""
    world.write({"snapcache.toml": SETTINGS})
    with world.start(
        "sh", "-c", "read _; echo -n new >/proc/$$/comm; echo; read _", stdin=-1
    ) as held:
        world.sh(script("step", f"cat /proc/{held.pid}/comm >out"))
        world.run("./step; echo first")
        held.stdin.write(b"\n")
        held.stdin.flush()
        held.stdout.readline()
        world.sh("rm out")
        yield world


def test_a_sampled_subtask_runs_and_a_difference_names_it(stale):
    result = stale.run("./step; :", "--verify-rate", "1")
    assert stale.read("out") == "new\n"
    assert "`/bin/sh ./step` differs from its record in out" in result.report["warning"]
    assert stale.run("./step; echo next").report["subtasks"]["hit"] == 0


@pytest.mark.parametrize(
    ("line", "verdict"), [("./step; :", "wrong"), ("./step; false", "not-compared")]
)
def test_verify_names_the_subtask_and_removes_its_record(stale, line, verdict):
    (check,) = stale.json("verify", "--", "sh", "-c", line)["checks"]
    assert check["verdict"] == verdict
    assert any("`/bin/sh ./step` differs from its record in out" in n for n in check["notes"])
    stale.run(line)
    assert stale.read("out") == "new\n"
