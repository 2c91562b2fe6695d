"""why, log, show, forget and doctor."""

import json

import pytest

from support.hosts import denying
from support.world import need_overlay

SCRIPT = "cat a src/* >out"
COMMAND = ("--", "sh", "-c", SCRIPT)


@pytest.fixture
def built(world):
    world.write({"a": "1", "src/b": "2"})
    world.record = world.run(SCRIPT).report["record"]
    return world


def test_why_would_hit_and_changes_nothing(built):
    built.sh("rm out")
    assert b"would hit" in built.snapcache("why", *COMMAND).stdout
    assert not (built.work / "out").exists()


def test_why_names_every_difference(built):
    built.write({"a": "changed", "src/c": ""})
    answer = built.json("why", *COMMAND, env={"MODE": "fast"})
    assert (answer["would_hit"], answer["record"]) == (False, built.record)
    assert [(item["kind"], item["name"]) for item in answer["differences"]] == [
        ("variable", "MODE"),
        ("file", "a"),
        ("listing", "src"),
    ]


def test_why_alone_explains_the_last_run_with_its_options(world):
    assert b"nothing has run" in world.snapcache("why").stderr
    world.run("echo 1 >../outside")
    assert b"add `ignore = [" in world.snapcache("why").stdout
    world.run("echo 1", "--clean-env")
    assert world.json("why", env={"UNSEEN": "1"})["would_hit"]


def test_log_lists_the_latest_first(built):
    built.run(SCRIPT)
    built.run("exit 4")
    built.sh("mkdir ../other; cd ../other; snapcache run true")
    runs = built.json("log")
    assert [(run["outcome"], run["exit_code"]) for run in runs] == [
        ("uncached", 4),
        ("hit", 0),
        ("miss", 0),
    ]
    assert len(built.json("log", "--all")) == 4
    assert built.snapcache("log", "-n", "2").stdout.count(b"\n") == 3


def test_show_lists_inputs_and_changes(built):
    shown = built.json("show", built.record[:6])
    assert {("a", "file"), ("src", "listing")} <= {
        (o["path"], o["kind"]) for o in shown["observations"]
    }
    assert shown["changes"] == [{"path": "out", "action": "write", "size": 2}]
    assert b"src/b" in built.snapcache("show").stdout
    assert built.snapcache("show", "zzzz").returncode == 125


@pytest.mark.parametrize("how", ["command", "record", "all"])
def test_forget(built, how):
    built.sh("mkdir ../other")
    built.run("echo other", cwd="../other")
    words = {"command": COMMAND, "record": ("--record", built.record), "all": ("--all",)}[how]
    assert built.json("forget", *words) == {"forgotten": [built.record]}
    assert built.run(SCRIPT).outcome == "miss"
    assert built.run("echo other", cwd="../other").outcome == "hit"


def test_doctor_on_a_good_host(unprivileged_world):
    need_overlay()
    result = unprivileged_world.snapcache("doctor")
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("denied", "failing"),
    [
        ("namespaces", ["namespaces", "overlayfs"]),
        ("ptrace", ["tracing", "namespaces", "overlayfs"]),
    ],
)
def test_doctor_gives_remedies(world, denied, failing):
    result = world.call(*denying(denied), world.program, "doctor", "--json")
    failed = [check for check in json.loads(result.stdout)["checks"] if not check["ok"]]
    assert (result.returncode, [check["name"] for check in failed]) == (1, failing)
    assert all(check["remedy"] for check in failed)


def test_why_does_not_judge_a_long_command_by_its_beginning(world):
    world.snapcache("run", "--", "true", *["word"] * 300, check=True)
    answer = world.json("why")
    assert (answer["would_hit"], answer["last_run"]["outcome"]) == (None, "miss")
