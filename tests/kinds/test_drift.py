"""Where one kind of task, or a remembered plan, could behave unlike the others."""

import re
import shutil

import pytest

from support.hosts import denying
from support.tools import need
from support.wasm import EXAMPLES
from support.world import need_overlay

SETUP = ("--setup", "mkdir -p node_modules && cp lock node_modules/dep && sleep 0.2")


@pytest.fixture
def project(world):
    need_overlay()
    world.write({"lock": "1"})
    return world


def status_line(ended):
    line = ended.stderr.decode().splitlines()[-1].removeprefix("snapcache: ")
    return re.sub(r"[\d.]+ m?s saved", "TIME saved", line)


def test_a_tasks_inputs_count_in_a_cached_fork(project):
    project.write({"snapcache.toml": '[tasks.t]\ncommand = "true"\ninputs = ["lock"]\n'})
    assert [project.reported("fork", "--cache", "t").outcome for _ in range(2)] == ["miss", "hit"]
    project.write({"lock": "2"})
    assert project.reported("fork", "--cache", "t").reason == "lock changed"


def test_a_record_of_a_fork_does_not_serve_run(project):
    script = 'test -w "$HOME" && echo writable || echo read-only'
    inside = project.reported("fork", "--cache", "--", "sh", "-c", script)
    assert (inside.outcome, inside.stdout) == ("miss", b"read-only\n")
    outside = project.run(script)
    assert (outside.outcome, outside.stdout.decode()) == ("miss", project.sh(script))


def test_the_copy_that_stands_in_for_an_overlay_uses_the_team(world, team):
    def run(cache):
        words = (world.program, "run", "--backend", "overlay", "--", "sh", "-c", "echo 1 >out")
        env = team | {"SNAPCACHE_DIR": str(world.root / cache)}
        ended = world.call(*denying("namespaces"), *words, env=env, check=True)
        assert b"it runs in a copy instead" in ended.stderr
        assert world.sh("cat out && rm out") == "1\n"
        return status_line(ended).partition(",")[0]

    assert [run("first"), run("second")] == ["miss", "hit"]


def test_a_setup_that_cannot_be_traced_runs_untraced_as_promised(project):
    need("strace")
    words = ("--setup", "strace -o /dev/null true", "--", "echo", "ran")
    first = project.reported("fork", *words)
    assert first.returncode != 0
    assert "it will run untraced" in status_line(first)
    second = project.reported("fork", *words, check=True)
    assert (second.stdout, second.report["reason_code"]) == (b"ran\n", "untraced")
    outcomes = [project.reported("fork", "--input", "lock", *words).outcome for _ in range(2)]
    assert outcomes == ["miss", "hit"]


def test_a_tasks_timeout_spares_the_shared_setup(project):
    settings = '[fork]\nsetup = ["sleep 0.5"]\n[tasks.t]\ncommand = "sleep 60"\ntimeout = "0.1s"\n'
    project.write({"snapcache.toml": settings})
    ended = project.reported("fork", "t")
    assert (ended.returncode, ended.report["setup"][0]["outcome"]) == (124, "miss")


def test_a_remembered_plan_follows_a_tasks_folder(world):
    settings = '[tasks.t]\ncommand = "cat f"\nfolder = "current"\n'
    world.write({"snapcache.toml": settings, "one/f": "1", "two/f": "2"})
    for folder, text in (("one", b"1"), ("two", b"2")):
        world.sh(f"ln -sfn {folder} current")
        assert world.snapcache("run", "t").stdout == text
    for script in ("ln -sfn .. current", "rm current"):
        world.sh(script)
        refused = world.snapcache("run", "t")
        assert (refused.returncode, b"`folder` must be" in refused.stderr) == (125, True)


def test_a_remembered_plan_refuses_an_output_that_has_become_a_link_outwards(project):
    words = ("fork", "--setup", "mkdir -p out", "--output", "out", "--", "true")
    project.snapcache(*words, check=True)
    project.sh("mkdir ../elsewhere && ln -s ../elsewhere out")
    refused = project.snapcache(*words)
    assert (refused.returncode, b"must lie inside the workspace" in refused.stderr) == (125, True)


def test_a_remembered_plan_reports_a_newer_store_as_a_fresh_one_does(project):
    project.snapcache("snapshot", "save", "base", check=True)
    (project.cache / "data/v999").mkdir()
    fresh, remembered = (project.snapcache("fork", "--from", "base", "true") for _ in range(2))
    assert (fresh.returncode, b"upgrade snapcache" in fresh.stderr) == (125, True)
    assert (remembered.returncode, remembered.stderr) == (125, fresh.stderr)


@pytest.mark.parametrize("words", [["sum"], ["--all"]])
def test_forget_takes_a_wasm_task(world, words):
    shutil.copy(EXAMPLES / "add.wat", world.work)
    world.write({"snapcache.toml": '[tasks.sum]\nwasm = "add.wat"\ninvoke = "add"\nargs = [1, 2]'})
    made = world.reported("run", "sum").report["record"]
    assert world.json("forget", *words) == {"forgotten": [made]}
    assert world.reported("run", "sum").outcome == "miss"


def test_a_forks_status_line_tells_the_setup_from_the_command(project):
    def line(*words):
        return status_line(project.snapcache("fork", *SETUP, *words))

    first = "no record of this command yet"
    assert line("true") == f"miss, the setup ran: {first}"
    assert line("--cache", "true") == f"miss, {first}; the setup was forked, TIME saved"
    assert line("--timeout", "0.1", "sleep", "60").startswith(
        "hit, the setup was forked, TIME saved; the command failed: it was stopped after 0.1 s"
    )
    assert line("--setup", ":", "true") == f"miss, the setup ran: {first}, TIME saved by what hit"
    project.write({"lock": "2"})
    assert line("--cache", "true").startswith(
        "hit, the command was replayed; the setup ran: lock changed"
    )


def test_why_promises_no_hit_while_the_cache_is_turned_off(world):
    world.snapcache("run", "true", check=True)
    assert world.json("why", "true")["would_hit"]
    answer = world.json("why", "true", env={"SNAPCACHE_NO_CACHE": "1"})
    assert (answer["would_hit"], answer["reason_code"]) == (False, "no_cache")
