"""What holds for every command: help, completion, colour, and hosts that allow little."""

import re
import sys

import pytest

from snapcache.cli.main import COMMANDS
from support.hosts import denying
from support.terminal import Terminal
from support.tools import need
from support.world import REPOSITORY


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_a_bad_option_a_hint(world, command):
    assert b"Examples:" in world.snapcache(command, "--help", check=True).stdout
    refused = world.snapcache(command, "--no-such-option")
    assert (refused.returncode, b"--help" in refused.stderr) == (125, True)


def test_a_mistyped_command_is_guessed(world):
    assert b"Did you mean 'verify'?" in world.snapcache("verfy").stderr
    assert b"snapcache run -- CMD" in world.snapcache("make").stderr


def test_completion_in_bash(world):
    need("bash")
    script = (
        'eval "$(snapcache completion bash)"; COMP_WORDS=(snapcache run --ref); COMP_CWORD=2;'
        "_snapcache_completion snapcache; echo ${COMPREPLY[@]}"
    )
    assert world.call("bash", "-c", script).stdout == b"--refresh\n"


def test_nothing_of_linux_alone_is_loaded_by_the_commands(world):
    said = world.call(
        sys.executable, "-Ximporttime", "-m", "snapcache", "--help", check=True
    ).stderr
    assert b"snapcache.cli.options" in said
    assert not re.search(rb"tracing\.(kernel|ptrace)|backends\.mounts", said)


def test_a_table_obeys_no_color_and_shows_controls_as_text(world):
    world.snapcache("run", "--", "true", "\x1b]0;title\x07[red]")
    with Terminal(
        world, world.program, "log", size=(24, 200), env={"NO_COLOR": "1", "COLUMNS": "200"}
    ) as terminal:
        terminal.finish()
    assert rb"\x1b]0;title\x07[red]" in terminal.screen
    assert b"\x1b" not in terminal.screen
    assert b"\x1b" not in world.snapcache("log").stdout


@pytest.mark.parametrize("denied", ["namespaces", "ptrace"])
def test_every_command_works_or_steps_down(unprivileged_world, denied):
    world = unprivileged_world
    world.write({"in": "1", "add.wat": (REPOSITORY / "examples/wasm/add.wat").read_text()})
    setup = "--setup 'mkdir node_modules; cp in node_modules'"
    for line, prints in (
        ("run -- cat in", "1"),
        ("run --input in -- cat in", "1"),
        ("run --backend overlay -- cat in", "1"),
        (f"fork {setup} -- cat node_modules/in", "1"),
        ("fork --name a -- sh -c 'echo 2 >new'", ""),
        ("forks diff a", "new"),
        ("snapshot save s", ""),
        ("fork --from s -- cat in", "1"),
        ("verify --input in -- cat in", "equal"),
        (f"verify {setup}", "equal"),
        ("verify --write-back -- cp in out", "equal"),
        ("wasm add.wat --invoke add -- 2 40", "42"),
        ("why --input in -- cat in", "would hit"),
        ("export s -o ../all.snapcache", ""),
        ("import ../all.snapcache", ""),
        *((command, "") for command in ("log", "show", "stats", "fsck", "gc", "forget --all")),
    ):
        result = world.call(*denying(denied), "sh", "-c", f"snapcache {line}")
        if result.returncode == 125 and line.startswith("verify"):
            assert re.search(b"snapcache doctor|--input", result.stderr), line
        else:
            assert (result.returncode, prints in result.stdout.decode()) == (0, True), (
                line,
                result,
            )
