"""`snapcache wasm`: its options, exit codes and report."""

import os
import pty
import shlex
import signal
import subprocess

import pytest

from snapcache.plans.planning.wasm import plan_wasm
from snapcache.settings.context import Context
from support.wasm import step_words, wat
from support.world import REPOSITORY

EXAMPLE = "snapcache wasm examples/wasm/add.wat --invoke add -- 2 40"


def wasm(world, name, line="", **options):
    world.write({f"{name}.wat": wat(name)})
    return world.reported("wasm", f"{name}.wat", *shlex.split(line), **options)


def test_the_readme_example(world):
    for said in (b"miss", b"hit"):
        result = world.call("sh", "-c", EXAMPLE, cwd=REPOSITORY, check=True)
        assert result.stdout == b"42\n"
        assert said in result.stderr


def test_results_are_printed_one_a_line(world):
    result = wasm(world, "numbers", "--invoke echo -- -1 0x10 0.1 0.1")
    assert result.stdout == b"-1\n16\n0.1\n0.1\n"


@pytest.mark.parametrize(
    ("name", "line", "error", "details"),
    [
        ("spin", "--fuel 1,000,000 --timeout 5m", "fuel_exhausted", {"budget": 1_000_000}),
        ("spin", "--fuel unlimited --timeout 100ms", "timeout", {"seconds": 0.1}),
        ("memory_bomb", "--invoke bomb --memory 4M", "memory_limit_exceeded", {"limit": 4 << 20}),
        ("log", "--invoke flood --allow-log --max-log 9", "output_limit_exceeded", {"limit": 9}),
        ("log", "--invoke greet", "disallowed_import", {"module": "host", "name": "log"}),
        ("add", "--invoke add -- 1", "export", {"name": "add"}),
        ("greedy", "--invoke recurse", "trap", {}),
    ],
)
def test_errors_in_the_report(world, name, line, error, details):
    result = wasm(world, name, f"-q {line}")
    assert (result.report["error"], result.report["error_details"]) == (error, details)
    assert result.returncode == result.report["exit_code"] == (124 if error == "timeout" else 125)
    assert result.outcome == "uncached"
    assert b"snapcache: error: the " in result.stderr


def test_a_file_that_is_not_wasm(world):
    world.write({"page.wasm": "<html>"})
    result = world.reported("wasm", "page.wasm")
    assert (result.returncode, result.report["error"]) == (125, "invalid_module")


def test_a_hit_reports_the_fuel_and_memory_of_its_run(world):
    miss, hit = (wasm(world, "memory_bomb", "--invoke grow -- 2").report for _ in range(2))
    assert (miss["outcome"], hit["outcome"], hit["error"]) == ("miss", "hit", None)
    assert miss["peak_memory"] == hit["peak_memory"] == 3 << 16
    assert miss["fuel_used"] == hit["fuel_used"] > 0


def test_a_log_line_goes_to_stderr_and_cannot_drive_the_terminal(world):
    for _ in ("miss", "hit"):
        result = wasm(world, "log", "-q --allow-log --invoke greet")
        assert (result.stdout, result.stderr) == (b"", b"hello from the guest\n")
    assert (
        wasm(world, "log", "-q --allow-log --invoke log 64 13").stderr == b"\\x1b[2Jtwo\\nlines\n"
    )


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("missing.wasm", "can't be read"),
        (".", "is not a file"),
        ("cat.wat --in missing", "--in takes a folder"),
        ("cat.wat --out cat.wat/x", "--out takes a folder"),
        ("cat.wat --in ..", "as in ..:/lib"),
        ("cat.wat --in .:", "DIR:GUEST"),
        ("cat.wat --out a --out a/b", "overlap"),
        ("cat.wat --in .:/x --out a:/x", "one guest path"),
        ("cat.wat --env =x", "needs a name"),
        ("cat.wat --fuel lots", "whole number"),
        ("cat.wat --memory 9T", "1 TiB"),
        ("cat.wat --seed -1", "whole number"),
        ("cat.wat --invoke f --in .", "no WASI"),
    ],
)
def test_bad_options(world, line, said):
    world.write({"cat.wat": wat("cat")})
    result = world.snapcache("wasm", *line.split())
    assert result.returncode == 125
    assert said in result.stderr.decode()


@pytest.mark.parametrize("last", ["spin", "stdin", "sleep 3000000"])
def test_ctrl_c(world, steps, last):
    words = ["--out", "out", "--fuel", "0", "--timeout", "0", "--"]
    words += step_words("write out/a x", "warn ready", last)
    with world.start(world.program, "wasm", steps.path, *words, stdin=subprocess.PIPE) as process:
        assert process.stderr.readline() == b"ready\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    assert not (world.work / "out").exists()


def test_a_closed_pipe_ends_it_as_it_would_any_program(world):
    world.write({"cat.wat": wat("cat"), "data": bytes(1 << 20)})
    script = "(snapcache wasm -q cat.wat < data; echo $? > status) | head -c1 > /dev/null"
    assert world.call("sh", "-c", script).stderr == b""
    assert world.read("status") == "141\n"


def test_a_small_stack_limit_does_not_turn_recursion_into_a_crash(world):
    world.write({"greedy.wat": wat("greedy")})
    result = world.call("sh", "-c", "ulimit -s 512; snapcache wasm greedy.wat --invoke recurse")
    assert (result.returncode, b"call stack exhausted" in result.stderr) == (125, True)


def test_too_little_address_space_is_explained(world):
    world.write({"cat.wat": wat("cat")})
    result = world.call("sh", "-c", "ulimit -v 3000000; snapcache wasm cat.wat")
    assert (result.returncode, b"ulimit -v" in result.stderr) == (125, True)


def test_a_terminal_shows_that_a_big_module_is_compiling_and_ctrl_c_ends_that(world):
    slow = "(loop (br_if 0 (i32.const 0)))" * 200_000
    world.write({"big.wat": f'(module (func (export "_start") {slow}))'})
    ours, theirs = pty.openpty()
    words = (world.program, "wasm", "big.wat")
    with world.start(*words, stderr=theirs, env={"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while b"compiling big.wat" not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    os.close(ours)


@pytest.mark.parametrize(
    ("project", "user", "flag", "seconds"),
    [
        ("0", None, None, 60),
        ("'1w'", None, None, 60),
        ("5", None, None, 5),
        ("0", "7", None, 7),
        ("90", "0", None, 90),
        (None, "0", None, None),
        ("5", None, 0, None),
    ],
)
def test_a_repository_can_shorten_the_timeout_but_not_lift_it(
    world, monkeypatch, project, user, flag, seconds
):
    for folder, value in (("work", project), ("config/snapcache", user)):
        world.write({f"../{folder}/snapcache.toml": f"timeout = {value}" if value else ""})
    monkeypatch.chdir(world.work)
    context = Context([])
    context.environment = {}
    context.user_file = bytes(world.root / "config/snapcache/snapcache.toml")
    plan = plan_wasm(context, ["any.wasm"], {"timeout": flag})
    assert plan.wasm["limits"]["timeout"] == seconds


def test_a_huge_module_is_refused_unread(world):
    world.sh("truncate -s 1G huge.wasm")
    result = world.snapcache("wasm", "huge.wasm")
    assert (result.returncode, b"over the 256 MiB" in result.stderr) == (125, True)
