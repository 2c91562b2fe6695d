"""The ways out of a fork: --write-back, --cache and --materialize."""

import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from snapcache.engine.journal import recent_runs
from snapcache_store.store import Store
from support.faults import places_of
from support.terminal import Terminal
from support.world import tree_of, wait_until

BACKENDS = pytest.mark.parametrize("backend", ["overlay", "copy"])
BUILD = "mkdir out; cat node_modules/dep/index src/a > out/all; ln -s all out/link; cat out/all"


@BACKENDS
def test_write_back_applies_the_commands_own_changes(project, backend):
    script = f"{BUILD}; rm -r src; chmod +x lock; touch node_modules/dep/x; exit 3"
    plain = shutil.copytree(project.work, project.root / "plain")
    project.sh(f"cd {plain}; {project.setup}; ({script}); rm -r node_modules")
    result = project.fork(script, "--write-back", "--backend", backend)
    assert (result.returncode, tree_of(project.work)) == (3, tree_of(plain))
    assert b"changes in node_modules were not written back" in result.stderr


def test_write_back_keeps_both_sides_of_a_conflict(project):
    words = ["fork", "--write-back", "--", "sh", "-c", "echo fork > src/a; echo ready; read _"]
    with project.start(project.program, *words, stdin=subprocess.PIPE) as fork:
        fork.stdout.readline()
        project.write({"src/a": "mine\n"})
        fork.communicate(b"\n")
    assert fork.returncode == 125
    assert project.sh("cat src/a src/a.snapcache-conflict") == "mine\nfork\n"


@pytest.mark.parametrize("verb", [["fork", "--write-back"], ["run", "--backend", "overlay"]])
def test_write_back_spares_a_folder_that_was_moved_in_and_added_to(project, verb):
    project.write({"../mine/a": "mine\n"})
    words = [*verb, "--", "sh", "-c", "echo fork > src/a; echo ready; read _"]
    with project.start(project.program, *words, stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        project.sh("mv src before; mv ../mine src; touch src/added")
        process.communicate(b"\n")
    assert (process.returncode, project.read("src/a")) == (125, "mine\n")


@pytest.mark.parametrize("top", ["work", "alias"])
def test_an_absolute_link_does_not_lead_out_of_a_copy(project, top):
    project.sh(f"ln -s work ../alias; ln -s {project.root}/{top}/src link")
    result = project.fork("echo fork > link/a; cat src/a", "--backend", "copy")
    assert (result.text, project.read("src/a")) == ("fork\n", "a\n")


@BACKENDS
def test_cache_replays_the_command(project, backend):
    def build(*flags):
        result = project.fork(BUILD, "--cache", "--backend", backend, *flags)
        return result.outcome, result.text

    assert [build(), build()] == [("miss", "1\na\n"), ("hit", "1\na\n")]
    project.write({"src/a": "b\n"})
    assert build() == ("miss", "1\nb\n")
    project.write({"lock": "2\n"})
    assert build() == ("miss", "2\nb\n")
    assert not (project.work / "out").exists()
    assert build("--write-back") == ("hit", "2\nb\n")
    assert project.read("out/link") == "2\nb\n"
    runs = recent_runs(places_of(project))
    assert sum(BUILD.encode() in run["argv"] for run in runs) == 5


def test_a_team_cache_serves_the_steps_and_the_command(project):
    (project.root / "remote").mkdir()
    project.env |= {
        "SNAPCACHE_REMOTE": f"file://{project.root}/remote",
        "SNAPCACHE_REMOTE_WRITE": "1",
        "SNAPCACHE_REMOTE_TIMEOUT": "60",
    }
    for machine, outcome in (("one", "miss"), ("two", "hit")):
        env = {"SNAPCACHE_DIR": str(project.root / machine)}
        result = project.fork("cat g", "--cache", setup=[project.setup, "cp lock g"], env=env)
        outcomes = [part["outcome"] for part in (*result.report["setup"], result.report)]
        assert (outcomes, result.text) == ([outcome] * 3, "1\n")


def test_cache_passes_on_a_signal(project):
    script = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.1; done"
    with project.start(project.program, "fork", "--cache", "--", "sh", "-c", script) as fork:
        fork.stdout.readline()
        fork.terminate()
        assert fork.wait(60) == 9


def test_materialize_equals_the_plain_setup(project):
    many = "for n in $(seq 700); do echo $n > node_modules/$n; done; ln -s dep node_modules/link"
    steps = [f"{project.setup}; {many}", "rm node_modules/1; mkdir gen; cp lock gen/g"]
    plain = shutil.copytree(project.work, project.root / "plain")
    project.sh(f"cd {plain}; {'; '.join(steps)}")
    project.write({"node_modules/old": ""})
    for outcome in ("miss", "hit"):
        result = project.fork("", "--materialize", setup=steps)
        assert (result.outcome, tree_of(project.work)) == (outcome, tree_of(plain))


def test_materialize_an_output_within_a_new_folder(project):
    setup = ["mkdir -p a/b; cp lock a/b/c; touch a/d"]
    result = project.fork("", "--materialize", "--output", "a/b", setup=setup)
    assert (result.report["files_restored"], project.sh("cat a/b/c a/d")) == (2, "1\n")


def test_materialize_deletes_from_a_declared_output_only_what_it_put_there(project):
    words = ("--materialize", "--output", "src", "--setup", "mkdir src node_modules")
    before, refused = tree_of(project.work), project.snapcache("fork", *words)
    assert (refused.returncode, tree_of(project.work)) == (125, before)
    assert b"would delete src/a" in refused.stderr
    for name in "12":
        project.write({"lock": name})
        setup = ["mkdir gen; touch gen/$(cat lock)"]
        project.fork("", "--materialize", "--output", "gen", setup=setup, check=True)
        assert project.sh("ls gen").split() == [name]


def test_an_edit_to_a_materialized_file_stays_out_of_the_cache(project):
    project.fork("", "--materialize")
    project.sh("echo edited >> node_modules/dep/index")
    assert project.fork("cat node_modules/dep/index").text == "1\n"


def test_materialize_with_write_back_brings_everything(project):
    project.fork("echo 2 >> node_modules/dep/index", "--materialize", "--write-back", check=True)
    assert project.read("node_modules/dep/index") == "1\n2\n"


def test_materialize_spares_a_folder_that_the_setup_did_not_make(project):
    project.write({".venv/mine": "kept"})
    project.fork("", "--materialize", setup=[f"ls .venv; {project.setup}"], check=True)
    assert project.read(".venv/mine") == "kept"


def test_a_long_capture_shows_progress_on_a_terminal(project):
    def is_waiting():
        with suppress(FileNotFoundError):
            descriptors = Path(f"/proc/{terminal.process.pid}/fd").iterdir()
            return any(path.readlink().match("data/*/use.lock") for path in descriptors)

    # Having to wait for the store makes it long on any machine.
    store = Store(places_of(project).data, durable=True, exclusive=True)
    with Terminal(project, project.program, "snapshot", "save", "big") as terminal:
        with store:
            wait_until(is_waiting)
            time.sleep(0.6)
        terminal.expect("saving big")
        assert terminal.finish() == 0


@BACKENDS
def test_write_back_spares_what_was_hidden_from_the_command(project, backend):
    project.write({".venv/f": "mine\n"})
    flags = ("--materialize", "--write-back", "--backend", backend)
    result = project.fork("mkdir .venv; echo fork > .venv/f", *flags, setup=["ls .venv; true"])
    assert result.returncode == 125
    assert project.sh("cat .venv/f .venv/f.snapcache-conflict") == "mine\nfork\n"


def test_write_back_replaces_a_link_without_following_it(project):
    project.sh("ln -s src link")
    project.fork("rm link; mkdir link; echo fork > link/a", "--write-back", check=True)
    assert project.sh("cat src/a link/a") == "a\nfork\n"
