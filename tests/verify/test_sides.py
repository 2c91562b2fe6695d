"""Both sides start alike, see what the plain command would, and leave nothing behind."""

import os
import signal
import subprocess

import pytest

from support.tools import need
from support.verifying import HIDDEN, LATER, WITHOUT_NAMESPACES, found, in_terminal, shell, verify
from support.world import wait_until

PREPARE = (
    "mkdir -p old/sub shut; echo 1 > old/sub/a; echo 2 > log; echo 3 > one; ln one two;"
    'ln -s "$PWD/log" absolute; mkfifo pipe; echo 4 > shut/in; chmod 555 shut; echo 5 > "a b"'
)
CHANGES = (
    "mv old new; echo more >> absolute; chmod 600 'a b'; mkdir -p made/empty; ln -s nowhere broken;"
    "pwd > made/where; ln made/where made/twin; chmod 500 made; [ one -ef two ] && echo twins >&2"
)


@pytest.mark.parametrize("kind", ["world", "unprivileged_world"])
@pytest.mark.parametrize("mode", [(), ("--write-back",)], ids=["replay", "write-back"])
def test_many_changes_are_equal(request, kind, mode):
    world = request.getfixturevalue(kind)
    world.sh(PREPARE)
    check = verify(world, *mode, *shell(CHANGES))
    assert (check["verdict"], check["rules_fired"], check["notes"]) == ("equal", [], [])
    assert check["paths_compared"] == 16


def test_the_record_that_verify_makes_is_the_one_that_run_replays(world):
    world.write({"snapcache.toml": "", "sub/in": "text"})
    words = shell("cp in out; pwd | tee where")
    check = verify(world, *words, cwd="sub")
    assert (check["verdict"], check["recorded"]) == ("equal", True)
    result = world.reported("run", *words, cwd="sub")
    assert (result.outcome, result.report["record"]) == ("hit", check["record"])
    assert world.read("sub/where") == f"{world.work}/sub\n"


def test_of_many_records_it_checks_the_one_that_matches(world):
    records = {}
    for text in ("one", "two", "three"):
        world.write({"in": text})
        records[text] = world.run("cat in").report["record"]
    world.write({"in": "two"})
    check = verify(world, *shell("cat in"))
    assert (check["verdict"], check["record"]) == ("equal", records["two"])


def test_a_record_made_in_a_terminal_is_checked_in_one(world):
    words = (*HIDDEN, *shell('[ -t 0 ] && [ -t 2 ] && echo "terminal$LATER"; echo joined >&2'))
    assert in_terminal(world, "run", *words)[0] == 0
    status, output = in_terminal(world, "verify", *words)
    assert (status, "made first" in output, "note" in output) == (0, False, False)
    # A report in a pipe is still about that record.
    check = verify(world, *words, env=LATER)
    assert (check["recorded"], found(check)) == (False, {("output", None)})
    assert check["differences"][0]["diff"] == ["-terminal1", "+terminal", " joined"]


def test_each_side_reads_a_file_on_stdin_from_the_same_place(world):
    world.write({"in": "skipped\nread\n"})
    with open(world.work / "in", "rb", buffering=0) as file:
        file.seek(8)
        assert verify(world, *shell("grep read"), stdin=file)["verdict"] == "equal"
        assert file.tell() == 8


def test_a_pipe_on_stdin_is_not_drained(world):
    reader, writer = os.pipe()
    os.write(writer, b"kept")
    check = verify(world, "--", "cat", stdin=reader)
    assert (check["verdict"], os.read(reader, 10)) == ("not-compared", b"kept")
    os.close(reader)
    os.close(writer)


def test_a_cache_inside_the_workspace_is_used_and_not_copied(world):
    env = {"SNAPCACHE_DIR": str(world.work / ".snapcache")}
    record = world.run("echo text > out", "--ephemeral", env=env).report["record"]
    check = verify(world, *shell("echo text > out"), env=env)
    assert (check["verdict"], check["record"], check["notes"]) == ("equal", record, [])
    assert verify(world, "--write-back", *shell("echo > out"), env=env)["verdict"] == "equal"


def test_files_that_their_owner_may_not_read(unprivileged_world):
    world = unprivileged_world
    world.sh("mkdir shut; echo > shut/in; echo secret > file; chmod 0 shut file")
    script = "cat file shut/in; mkdir d; echo made > d/f; chmod 0 d/f d"
    result = world.snapcache("verify", "--write-back", *shell(script))
    assert result.returncode == 0, (result.stdout, result.stderr)


def test_what_no_record_holds_is_named(world):
    need("git", "python3")
    world.write({"module.py": "", "snapcache.toml": "ignore = ['tool.log']"})
    world.sh("git init -q; git add .; sleep 0.01; touch module.py")
    script = "python3 -c 'import module'; git status -s; date +%N > tool.log"
    check = verify(world, *shell(script), env={"PYTHONDONTWRITEBYTECODE": None})
    assert check["verdict"] == "equal"
    assert {rule["ignore"] for rule in check["rules_fired"] if rule["built_in"]} == {
        "**/__pycache__",
        "**/.git/**/index",
        "tool.log",
    }


def is_running(pid):
    return subprocess.run(["kill", "-0", pid], capture_output=True, check=False).returncode == 0


def test_a_process_that_the_command_leaves_is_ended(world):
    pids = world.root / "pids"
    verify(world, "--write-back", *shell(f"sleep 600 >/dev/null 2>&1 & echo $! >> {pids}"))
    assert [is_running(pid) for pid in pids.read_text().split()] == [False, False]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_copy_and_no_process(world, number):
    pid = world.root / "pid"
    with world.start(world.program, "verify", *shell(f"echo $$ > {pid}; sleep 600")) as process:
        wait_until(lambda: pid.exists() and pid.read_text())
        process.send_signal(number)
        assert process.wait(60) == -number
    assert not list(world.cache.glob("cache/*/scratch/*"))
    wait_until(lambda: not is_running(pid.read_text().strip()))


def test_without_namespaces_it_steps_down_and_spares_the_workspace(world):
    world.write({"script": f"echo script > {world.work}/by-script\n", "log": ""})
    world.sh('ln -s "$PWD/log" absolute')
    script = f'. ./script; echo > {world.work}/by-word; echo > "$OUT"; echo >> absolute; pwd'
    options = {"prefix": WITHOUT_NAMESPACES, "env": {"OUT": f"{world.work}/by-variable"}}
    check = verify(world, *shell(script), **options)
    assert (check["verdict"], check["paths_compared"]) == ("equal", 6)
    assert "denies mount namespaces" in check["notes"][0]
    assert [rule["placeholder"] for rule in check["rules_fired"]] == [str(world.work)]
    check = verify(world, "--write-back", *shell("rm log; echo > new"), **options)
    assert (check["verdict"], check["backend"]) == ("equal", "copy")


def test_without_namespaces_only_a_record_that_serves_the_copy_is_called_wrong(world):
    def stored(script):
        words = (*HIDDEN, *shell(script))
        world.call(*WITHOUT_NAMESPACES, world.program, "run", *words, check=True)
        return words

    options = {"prefix": WITHOUT_NAMESPACES, "env": LATER}
    check = verify(world, *stored('echo "a$LATER"'), **options)
    assert (check["verdict"], check["removed"]) == ("wrong", True)
    check = verify(world, *stored("pwd > where"), **options)
    assert (check["verdict"], check["recorded"]) == ("equal", False)
    check = verify(world, *stored("pwd | gzip > where.gz"), **options)
    assert (check["verdict"], check["removed"]) == ("not-compared", False)
    assert "bound to the workspace's path" in check["reason"]
