"""Run, hit, change, miss."""

import os
import shutil
import subprocess

import pytest

from support.wasm import contents, step_words, wat
from support.world import tree_of


def test_a_hit_gives_the_same_streams_and_files(world, run):
    script = ["read in/a", "warn careful", "mkdir out/d", "write out/d/f x", "symlink out/l d/f"]
    miss = run("--in in --out out", *script)
    written = tree_of(world.work)
    shutil.rmtree(world.work / "out")
    hit = run("--in in --out out", *script)
    assert (miss.outcome, hit.outcome) == ("miss", "hit")
    assert (
        (hit.stdout, hit.stderr)
        == (miss.stdout, miss.stderr)
        == (b"first" + b"\n" * 5, b"careful\n")
    )
    assert tree_of(world.work) == written
    assert contents(world.work / "out") == {"d": None, "d/f": b"x", "l": "d/f"}


def test_a_hit_does_not_load_wasmtime(run):
    miss, hit = (
        run("--in in", "read in/a", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr for _ in range(2)
    )
    assert b"wasmtime" in miss
    assert b"wasmtime" not in hit
    assert b"click" not in hit
    assert b"snapcache.wasm" not in hit


@pytest.mark.parametrize(
    ("step", "change", "reason"),
    [
        ("read in/a", "printf later > in/a", "in/a changed"),
        ("size in/a", "echo more >> in/a", "in/a changed"),
        ("read in/c", "touch in/c", "in/c appeared"),
        ("list in", "touch in/c", "in/ gained c"),
        ("read in/l", "ln -sf b in/l", "in/l points elsewhere"),
        ("read in/a", r"printf '\0\2\1x' >> steps.wasm", "the module changed"),
    ],
)
def test_what_it_saw_is_an_input_and_nothing_else_is(world, run, step, change, reason):
    world.sh("ln -s a in/l")
    assert run("--in in", step).outcome == "miss"
    world.sh("echo unread > in/b; touch in/a; chmod 600 in/a")
    assert run("--in in", step).outcome == "hit"
    world.sh(change)
    changed = run("--in in", step)
    assert (changed.outcome, changed.reason) == ("miss", reason)


def test_options_are_in_the_key(run):
    run("", "random")
    for flag in ("--fuel 1e9", "--timeout 9", "--memory 9M", "--seed 1", "--in in", "--out out"):
        assert run(flag, "random").reason == f"{flag.split()[0]} changed"


def test_variables_are_in_the_key_and_their_values_are_not_stored(world, run):
    assert run("--env A=1 --env B", "env", env={"B": "2", "C": "3"}).stdout == b"A=1 B=2 \n"
    assert run("--env A=1 --env B", "env", env={"B": "2", "C": "4"}).outcome == "hit"
    assert run("--env A=1 --env B", "env", env={"B": "3"}).reason == "$B changed"
    assert run("--env=TOKEN=hunter2hunter2", "time").outcome == "miss"
    assert not any(b"hunter2" in (data or b"") for data in contents(world.cache).values())


def test_a_record_serves_another_checkout_under_its_own_umask(world, run):
    script = ("read in/a", "write out/f x")
    run("--in in --out out", *script, umask=0o022)
    world.sh("umask 077; mkdir ../other; cp -r in ../other")
    hit = run("--in in --out out", *script, cwd="../other", umask=0o077, env={"LANG": "other"})
    assert hit.outcome == "hit"
    assert tree_of(world.root / "other/out") == {"f": ("-rw-------", b"x", "f")}


@pytest.mark.parametrize("out", ["dist", "build/web/js"])
def test_an_output_within_an_input_hits_the_second_time(run, out):
    script = ["list .", "list build", f"list {out}", f"write {out}/f x"]
    first, second = (run(f"--in . --out {out}", *script) for _ in range(2))
    assert second.outcome == "hit"
    assert run(f"--no-cache --in . --out {out}", *script).stdout == first.stdout


def test_folders_outside_the_workspace(world, run):
    world.sh("mkdir ../lib; printf shared > ../lib/x")
    for outcome in ("miss", "hit"):
        result = run("--in ../lib:/lib --out ../away:/out", "read lib/x", "write out/f x")
        assert (result.outcome, result.stdout) == (outcome, b"shared\n\n")
        assert world.sh("cat ../away/f; rm -r ../away") == "x"


@pytest.mark.parametrize(("last", "code"), [("exit 3", 3), ("spin", 125), ("crash", 125)])
def test_outputs_reach_the_disk_only_on_success(world, run, last, code):
    result = run("--out out --fuel 1e7", "write out/f x", last)
    assert (result.returncode, result.outcome) == (code, "uncached")
    assert not (world.work / "out").exists()


def test_other_files_and_modes_in_an_output_are_kept(world, run):
    for outcome in ("miss", "hit"):
        world.write({"out/mine": "keep", "out/f": "old"})
        world.sh("chmod 700 out out/f")
        assert run("--out out", "list out", "write out/f x").outcome == outcome
        assert contents(world.work / "out") == {"mine": b"keep", "f": b"x"}
        assert world.sh("stat -c %a out out/f") == "700\n700\n"


def test_nothing_is_written_through_a_link_in_an_output(world, run):
    for outcome in ("miss", "hit"):
        world.sh("rm -rf out; mkdir -p out in/e; ln -s ../in out/d; ln -s ../in/a out/f")
        script = ["mkdir out/d", "mkdir out/d/e", "write out/d/e/a x", "write out/f x"]
        result = run("--out out", *script)
        assert (result.outcome, result.returncode) == (outcome, 0)
        assert contents(world.work / "in") == {"a": b"first", "b": b"other", "e": None}
        assert world.read("out/d/e/a") == world.read("out/f") == "x"


def test_a_file_never_replaces_a_folder_of_the_users(world, run):
    world.write({"out/f/mine": "keep"})
    for _ in ("miss", "hit"):
        result = run("--out out", "write out/a x", "write out/f x")
        assert (result.returncode, b"out/f is a folder" in result.stderr) == (125, True)
        assert contents(world.work / "out") == {"f": None, "f/mine": b"keep"}


def test_a_folder_that_is_input_and_output_is_changed_in_place(world, run):
    script = ["append in/a !", "rename in/b in/c", "unlink in/d/x", "rmdir in/d", "write in/d y"]
    for outcome in ("miss", "hit"):
        world.sh("rm -r in")
        world.write({"in/a": "first", "in/b": "other", "in/d/x": ""})
        world.sh("chmod 755 in/b")
        assert run("--in in --out in", *script).outcome == outcome
        assert contents(world.work / "in") == {"a": b"first!", "c": b"other", "d": b"y"}
        assert os.access(world.work / "in/c", os.X_OK)


@pytest.mark.parametrize("folder", [".git", ".cache"])
def test_a_guest_can_change_neither_git_nor_the_cache(world, run, folder):
    script = ["write fine x", f"mkdir {folder}", f"write {folder}/planted x"]
    result = run("--out .", *script, env={"SNAPCACHE_DIR": str(world.work / ".cache")})
    assert (result.returncode, b"may not change" in result.stderr) == (125, True)
    assert not {"fine", f"{folder}/planted"} & contents(world.work).keys()


def test_a_cache_within_an_input_is_hidden(world, run):
    inside = {"SNAPCACHE_DIR": str(world.work / ".cache")}
    for outcome in ("miss", "hit"):
        result = run("--in .", "list .", "list .cache", env=inside)
        assert (result.outcome, result.stdout) == (outcome, b". .. in steps.wasm \nENOENT\n")


def test_stdin(world):
    world.write({"cat.wat": wat("cat")})

    def from_file(text):
        world.write({"data": text})
        with open(world.work / "data") as file:
            result = world.reported("wasm", "cat.wat", stdin=file)
            assert (result.stdout.decode(), file.read()) == (text, "")
        return result

    assert [from_file("one").outcome for _ in range(2)] == ["miss", "hit"]
    assert from_file("two").reason == "the file on stdin changed"
    assert world.reported("wasm", "cat.wat").stdout == b""
    piped = world.reported("wasm", "cat.wat", input=b"three")
    assert (piped.outcome, piped.stdout) == ("uncached", b"three")


def test_stdin_that_is_not_read_does_not_count(run):
    assert run("", "time", input=b"unread").outcome == "miss"
    assert run("", "time").outcome == "hit"


def test_an_input_edited_during_the_run_is_not_stored(world, run):
    # The guest waits on its stdout, which is read only after the edit.
    script = step_words("read in/a", "warn ready", *["read in/big"] * 100)
    world.write({"in/big": "x" * 4096})
    words = (world.program, "wasm", "steps.wasm", "--in", "in", "--", *script)
    with world.start(*words) as process:
        assert process.stderr.readline() == b"ready\n"
        world.write({"in/a": "later"})
        assert b"uncached, in/a was changed" in process.communicate()[1]


@pytest.fixture
def team(world):
    (world.root / "remote").mkdir()
    return {
        "SNAPCACHE_REMOTE": f"file://{world.root}/remote",
        "SNAPCACHE_REMOTE_WRITE": "1",
        "SNAPCACHE_REMOTE_TIMEOUT": "60",
    }


def test_a_record_reaches_a_teammate(world, run, team):
    script = ["read in/a", "stdin", "write out/f x"]
    ours = run("--in in --out out", *script, env=team)
    assert (ours.outcome, ours.report["warning"]) == ("miss", None)
    world.sh("mkdir ../other; cp -r in ../other")
    team["SNAPCACHE_DIR"] = str(world.root / "their cache")
    theirs = run("--in in --out out", *script, env=team, cwd="../other")
    assert (theirs.outcome, theirs.report["warning"]) == ("hit", None)
    assert world.read("../other/out/f") == "x"


def test_refresh_and_no_cache(run):
    flags = ("--no-cache", "", "--no-cache", "--refresh", "")
    outcomes = [run(flag, "time").outcome for flag in flags]
    assert outcomes == ["uncached", "miss", "uncached", "miss", "hit"]


def test_a_broken_cache_breaks_nothing(world, run):
    result = run("--out out", "write out/f x", env={"SNAPCACHE_DIR": str(world.work / "in/a")})
    assert (result.returncode, result.outcome, world.read("out/f")) == (0, "uncached", "x")


def test_within_a_run_its_inputs_are_the_outer_commands(world, run):
    line = "snapcache wasm steps.wasm --in in -- read in/a -"
    assert [world.run(line).outcome for _ in range(2)] == ["miss", "hit"]
    world.write({"in/a": "later"})
    assert world.run(line).stdout == b"later\n"


def test_an_unprivileged_user(unprivileged_world, steps):
    world = unprivileged_world
    world.write({"steps.wasm": steps.path.read_bytes(), "in/a": "first"})
    words = ["steps.wasm", "--in", "in", "--out", "out", "--"]
    words += step_words("read in/a", "write out/f x")
    assert [world.reported("wasm", *words).outcome for _ in range(2)] == ["miss", "hit"]
    subprocess.run(["chmod", "0", world.work / "in/a"], check=True)
    assert b"in/a can't be read" in world.snapcache("wasm", *words).stderr


@pytest.mark.parametrize("flags", ["", "--no-cache"])
def test_a_folder_with_something_unseen_is_not_moved_in_part(world, run, flags):
    world.write({"in/d/kept": "precious"})
    os.mkfifo(world.work / "in/d/pipe")
    before = tree_of(world.work)
    for _ in range(2):
        result = run(f"--in in --out in {flags}", "rename in/d in/e")
        assert tree_of(world.work) == before
        assert result.returncode == 125 and b"no output was written: in/d " in result.stderr


@pytest.mark.parametrize(
    ("flags", "script"),
    [
        ("--out in", ["write in/a new"]),
        ("--in in --out in", ["write in/t new", "rename in/t in/a"]),
        ("--in in --out in", ["unlink in/a", "write in/a new"]),
    ],
)
def test_nothing_is_written_through_a_hard_link(world, run, flags, script):
    world.write({"outside": "first"})
    for outcome in ("miss", "hit"):
        world.sh("ln -f outside in/a")
        assert run(flags, *script).outcome == outcome
        assert (world.read("in/a"), world.read("outside")) == ("new", "first")


def test_a_file_that_is_made_anew_in_place_has_a_new_mode(world, run):
    world.sh("chmod 555 in/a")
    run("--in in --out in", "write in/t new", "rename in/t in/a", umask=0o022)
    assert tree_of(world.work / "in")["a"][:2] == ("-rw-r--r--", b"new")


def test_a_secret_that_only_the_guest_is_given_is_not_uploaded(world, run, team):
    result = run("--env API_TOKEN=ghp_0123456789abcdef", "env", env=team)
    assert "its log holds the value of $API_TOKEN" in (result.report["warning"] or "")
    assert contents(world.root / "remote") == {}


def test_a_secret_that_the_guests_variable_hides_is_not_uploaded(world, run, team):
    world.write({"in/a": "ghp_0123456789abcdef"})
    team["API_TOKEN"] = world.read("in/a")
    result = run("--in in --env API_TOKEN=none", "read in/a", env=team)
    assert "its log holds the value of $API_TOKEN" in (result.report["warning"] or "")
