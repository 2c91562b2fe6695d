"""What holds for every command: help, completion, colour, and hosts that allow little."""

import re
import sys

import click
import pytest

from snapcache.cli.main import COMMANDS, group
from support.hosts import denying
from support.servers import LOOPBACK, without_cloud_settings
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
    assert b"Did you mean '--help'?" in world.snapcache("help").stderr
    assert b"snapcache run -- CMD" in world.snapcache("make").stderr


def test_no_summary_is_cut_short(world):
    for words in (["--help"], ["snapshot", "--help"]):
        assert b"..." not in world.snapcache(*words).stdout.partition(b"Commands:")[2]


def test_completion_in_bash(world):
    need("bash")
    script = (
        'eval "$(snapcache completion bash)"; COMP_WORDS=(snapcache run --ref); COMP_CWORD=2;'
        "_snapcache_completion snapcache; echo ${COMPREPLY[@]}"
    )
    assert world.call("bash", "-c", script).stdout == b"--refresh\n"
    asked = {"_SNAPCACHE_COMPLETE": "bash_complete", "COMP_CWORD": "4"}
    result = world.snapcache(env=asked | {"COMP_WORDS": "snapcache run -- cat sr"})
    assert result.stdout == b"file,sr\n"


def test_nothing_of_linux_alone_is_loaded_by_the_commands(world):
    said = world.call(
        sys.executable, "-Ximporttime", "-m", "snapcache", "--help", check=True
    ).stderr
    assert b"snapcache.flags.options" in said
    assert not re.search(rb"tracing\.ptrace|host\.(kernel|mounts)", said)


def test_a_table_obeys_no_color_and_shows_controls_as_text(world):
    world.snapcache("run", "--", "true", "\x1b]0;title\x07[red]")
    with Terminal(
        world, world.program, "log", size=(24, 200), env={"NO_COLOR": "1", "COLUMNS": "200"}
    ) as terminal:
        terminal.finish()
    assert rb"\x1b]0;title\x07[red]" in terminal.screen
    assert b"\x1b" not in terminal.screen
    assert b"\x1b" not in world.snapcache("log").stdout


SETUP = "--setup 'mkdir node_modules; cp in node_modules'"
DOCTOR, UNTRACED = "snapcache doctor", "untraced .* --input"
# A line; what it says where namespaces are denied; and where ptrace is too, if that differs.
# Each is matched against the exit code, stdout and stderr, in that order.
ON_STRICT_HOSTS = (
    ("run -- cat in", "0 one.*miss", f"0 one.*{UNTRACED}"),
    ("run --input in -- cat in", "0 one.*miss"),
    ("run --input in --verify-rate 1 -- cat in", "0 one snapcache: hit"),
    ("run --ephemeral -- cp in dropped", f"0 .*{DOCTOR}"),
    (f"fork {SETUP} -- cat node_modules/in", f"0 one.*{DOCTOR}.*miss", f"0 one.*{UNTRACED}"),
    ("fork --backend overlay -- true", f"125 .*{DOCTOR}"),
    ("fork --name a -- cp in new", f"0 .*{DOCTOR}"),
    ("forks list", "0 .*a\t.*copy"),
    ("forks diff a", "0 A new"),
    ("forks commit a t", "0 .*saved t"),
    ("snapshot save s", "0 .*saved s"),
    ("forks apply a", "0 .*1 path changed"),
    ("forks rm a", "0 "),
    ("snapshot list", "0 .*s\t.*t\t"),
    ("snapshot diff s t", "0 A new"),
    ("snapshot restore s ../restored", "0 .*restored s"),
    ("snapshot rm t", "0 "),
    ("fork --from s -- cat in", "0 one"),
    ("verify -- cat in", f"0 equal.*{DOCTOR}", f"125 .*{UNTRACED}"),
    (f"verify --input in {SETUP}", f"0 equal.*{DOCTOR}"),
    ("verify --write-back -- cp in out", f"0 equal.*{DOCTOR}"),
    ("wasm add.wat --invoke add -- 2 40", "0 42"),
    ("why --input in -- cat in", "0 .*would hit"),
    ("log", "0 .*cat in"),
    ("show", "0 record"),
    ("stats", "0 runs"),
    ("export s -o ../s.snapcache", "0 .*exported 1 snapshot"),
    ("import ../s.snapcache", "0 .*imported 1 snapshot"),
    ("push --remote $SERVED -- cat in", "0 pushed [12] record"),
    ("forget --all", "0 forgot [1-9]"),
    ("pull --remote $SERVED", "0 pulled [12] record"),
    ("fsck", "0 .*no damage"),
    ("gc", "0 removed"),
    ("config", "0 workspace"),
    ("doctor", "1 ok +tracing.*FAIL +namespaces.*remedy", "1 FAIL +tracing.*remedy.*--input"),
    ("completion bash", "0 .*_SNAPCACHE_COMPLETE"),
)


def test_every_command_is_tried_on_strict_hosts():
    lines = ["serve", *(line for line, *_ in ON_STRICT_HOSTS)]
    for name in COMMANDS:
        inner = getattr(group.get_command(click.Context(group), name), "commands", [""])
        for words in (f"{name} {each}".strip() for each in inner):
            assert any(f"{line} ".startswith(f"{words} ") for line in lines), words


@pytest.mark.parametrize("denied", ["namespaces", "ptrace"])
def test_every_command_works_or_steps_down(unprivileged_world, denied):
    world = unprivileged_world
    world.env = without_cloud_settings(world.env) | {"SNAPCACHE_DIR": str(world.cache)}
    world.write({"in": "one", "add.wat": (REPOSITORY / "examples/wasm/add.wat").read_text()})
    serve = (*denying(denied), world.program, "serve", "--listen", f"{LOOPBACK}:0")
    with world.start(*serve) as server:
        try:
            url = re.search(r"listening on (\S+),", server.stderr.readline().decode())[1]
            world.env |= {"SERVED": url, "SNAPCACHE_REMOTE_TIMEOUT": "60"}
            for line, *expected in ON_STRICT_HOSTS:
                result = world.call(*denying(denied), "sh", "-c", f"snapcache {line}")
                said = f"{result.returncode} {result.stdout.decode()} {result.stderr.decode()}"
                assert re.match(expected[-1 if denied == "ptrace" else 0], said, re.S), (line, said)
        finally:
            server.kill()
