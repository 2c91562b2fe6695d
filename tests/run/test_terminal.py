"""On a terminal it feels like the plain command."""

import json
import signal
import sys
import termios

import pytest

from support.terminal import Terminal
from support.tools import need


def on_terminal(world, script, **options):
    words = ("run", "-q", "--report", "../report.json", "--", "sh", "-c", script)
    return Terminal(world, world.program, *words, **options)


def report(world):
    return json.loads((world.root / "report.json").read_text())


def play(world, script, **options):
    with on_terminal(world, script, **options) as terminal:
        assert terminal.finish() == 0
    return terminal.screen, report(world)["outcome"]


def test_the_command_gets_a_terminal_and_its_log_is_the_plain_one(world):
    script = r"[ -t 0 -a -t 1 -a -t 2 ] && printf '\033[1mbold\n'; echo err >&2; stty size <&1"
    with Terminal(world, "sh", "-c", script, size=(31, 99)) as plain:
        plain.finish()
    assert plain.screen == b"\x1b[1mbold\r\nerr\r\n31 99\r\n"
    assert play(world, script, size=(31, 99)) == (plain.screen, "miss")
    assert play(world, script, size=(31, 99)) == (plain.screen, "hit")
    assert play(world, script, size=(31, 50))[1] == "miss"


def test_a_terminals_log_never_reaches_a_pipe(world):
    script = "[ -t 1 ] && echo terminal || echo pipe"
    assert play(world, script) == (b"terminal\r\n", "miss")
    assert world.run(script).stdout == b"pipe\n"


@pytest.mark.parametrize(
    "read", ["read name", "read name </dev/tty", "exec 5<&0; read name <&5", "read name <&2"]
)
def test_a_prompt_is_answered_and_not_stored(world, read):
    with on_terminal(world, f'echo "name?"; {read}; echo "hello $name"') as terminal:
        terminal.expect("name?")
        terminal.type("Ada\n")
        terminal.expect("hello Ada")
        assert terminal.finish() == 0
    assert report(world)["reason_code"] == "read_stream"


def test_writing_to_the_terminal_itself_is_not_stored(world):
    assert play(world, "echo direct >/dev/tty") == (b"direct\r\n", "uncached")


def test_scripts_and_node_that_only_hold_the_terminal_are_stored(world):
    need("node", "bash")
    world.write({"list": "a\n"})
    script = "bash -c 'while read x; do echo $x; done <list'; node -e 'process.stdin.isTTY'"
    assert [play(world, script)[1] for _ in range(2)] == ["miss", "hit"]


def test_typing_ahead_is_left_for_the_shell(world):
    script = f'{world.program} run -q -- sleep 0.5; read line; echo "got $line"'
    with Terminal(world, "sh", "-c", script) as terminal:
        terminal.type("early\n")
        terminal.expect("got early")


def test_modes_set_through_the_output_reach_the_keyboard(world):
    code = "import os, tty; tty.setcbreak(1); print('ready'); print(os.read(0, 1))"
    with on_terminal(world, f'{sys.executable} -c "{code}"') as terminal:
        terminal.expect("ready")
        terminal.type("k")
        terminal.expect("b'k'")
        terminal.finish()
        assert termios.tcgetattr(terminal.master)[3] & termios.ICANON


def test_a_resize_reaches_the_command(world):
    script = "trap 'stty size <&1' WINCH; echo ready; until [ -e done ]; do sleep 0.05; done"
    with on_terminal(world, script) as terminal:
        terminal.expect("ready")
        termios.tcsetwinsize(terminal.master, (40, 120))
        terminal.expect("40 120")
        world.write({"done": ""})
        terminal.finish()


def test_ctrl_c_kills_as_usual(world):
    with on_terminal(world, "echo ready; exec sleep 60") as terminal:
        terminal.expect("ready")
        terminal.type("\x03")
        assert terminal.finish() == -signal.SIGINT


def test_ctrl_c_arrives_once_and_a_clean_exit_after_it_is_not_stored(world):
    script = "trap 'echo caught; n=1' INT; echo ready; until [ $n ]; do sleep 0.05; done; sleep 0.5"
    with on_terminal(world, script + "; true") as terminal:
        terminal.expect("ready")
        terminal.type("\x03")
        assert terminal.finish() == 0
    assert terminal.screen.count(b"caught") == 1
    assert report(world)["reason_code"] == "interrupted"


def test_ctrl_z_stops_the_job_and_fg_resumes_it(world):
    need("bash")
    world.write(
        {"job": "echo ready; i=0; while [ $i -lt 20 ]; do i=$((i+1)); sleep 0.05; done; : >end"}
    )
    with Terminal(world, "bash", "--norc", "-i", env={"PS1": "prompt> "}) as terminal:
        terminal.type("snapcache run -- sh job\n")
        terminal.expect("ready")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.type("sleep 2; ls end; fg; echo status $?\n")
        terminal.expect("No such file")
        terminal.expect("snapcache: miss")
        terminal.expect("status 0")
    assert (world.work / "end").exists()


def test_the_width_counts_only_if_the_command_asks(world):
    assert play(world, "echo built", size=(24, 80))[1] == "miss"
    assert play(world, "echo built", size=(24, 132)) == (b"built\r\n", "hit")


@pytest.mark.parametrize("query", [r"\033[6n", r"\033[c", r"\033]11;?\007", r"\033[?2026$p"])
def test_a_question_to_the_terminal_is_never_replayed(world, query):
    play(world, f"printf 'a{query}b'")
    assert report(world)["reason_code"] == "asked_terminal"
