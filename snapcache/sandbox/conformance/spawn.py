"""Commands that run while the caller goes on."""

from __future__ import annotations

import signal
import time
from collections.abc import Iterator

from snapcache.errors import UnavailableError
from snapcache.sandbox.conformance.trial import (
    HEARTBEAT,
    PATIENCE_SECONDS,
    Trial,
    eventually,
    interactive,
    native,
    raises,
    same,
)
from snapcache.sandbox.errors import CommandTimeoutError


@native
def check_takes_the_arguments_of_exec(trial: Trial) -> None:
    script = 'cat a.txt; cat; echo "$WHO"; echo err >&2; exit 3'
    process = trial.box.spawn(script, cwd="src", env={"WHO": "you"}, stdin="in\n")
    same((process.wait(PATIENCE_SECONDS), process.poll()), (3, 3))
    found = (b"".join(process.stdout), b"".join(process.stderr))
    same(found, trial.streams(b"a\nin\nyou\n", b"err\n"))


def check_a_wasm_program(trial: Trial) -> None:
    process = trial.box.spawn(["probe.wat", "streams"])
    same((process.stdout.read(), process.stderr.read(), process.wait()), (b"out", b"err", 0))
    endless = trial.box.spawn(["probe.wat", "loop"])
    with raises(UnavailableError):
        endless.stdin.write("more")
    endless.kill()
    same(endless.poll(), -signal.SIGKILL)


@native
def check_a_wait_that_times_out_leaves_it_running(trial: Trial) -> None:
    process = trial.box.spawn("until [ -e go ]; do sleep 0.01; done")
    with raises(CommandTimeoutError):
        process.wait(timeout=0.1)
    same(process.poll(), None)
    trial.fs.write("go", "")
    same(process.wait(PATIENCE_SECONDS), 0)


@native
def check_kill_ends_descendants(trial: Trial) -> None:
    process = trial.box.spawn(f"(set -m; ({HEARTBEAT}) &) 2> /dev/null; sleep 60")
    same(eventually(lambda: trial.fs.exists("beats")), True)
    process.kill()
    same(process.wait(PATIENCE_SECONDS) < 0, True)
    same(trial.is_beating(), not trial.box.traits.cancels)


@native
def check_close_ends_it(trial: Trial) -> None:
    process = trial.box.spawn("touch started; sleep 60")
    same(eventually(lambda: trial.fs.exists("started")), True)
    trial.box.close()
    same((process.wait(PATIENCE_SECONDS) < 0, process.stdout.read()), (True, b""))


@interactive
def check_a_conversation(trial: Trial) -> None:
    process = trial.box.spawn('while read word; do echo "got $word"; done; echo bye')
    for word in (b"one", b"two"):
        process.stdin.write(word + b"\n")
        same(_until(process.stdout, b"\n"), b"got %s\n" % word)
    same(process.poll(), None)
    process.stdin.close()
    same((process.stdout.read(), process.wait(PATIENCE_SECONDS)), (b"bye\n", 0))


@interactive
def check_a_write_after_its_end(trial: Trial) -> None:
    process = trial.box.spawn("exit 0")
    with raises(BrokenPipeError):
        for _ in range(1000):
            process.stdin.write(bytes(1 << 16))


@interactive
def check_signals(trial: Trial) -> None:
    script = "trap 'echo caught' USR1; read go; echo ready; while :; do sleep 0.01; done"
    process = trial.box.spawn(script)
    process.stdin.write("\n")
    _until(process.stdout, b"ready\n")
    process.send_signal(signal.SIGUSR1)
    same(_until(process.stdout, b"\n"), b"caught\n")
    process.send_signal(signal.SIGTERM)
    same(process.wait(PATIENCE_SECONDS), -signal.SIGTERM)


@interactive
def check_kill_reaches_what_it_has_left_behind(trial: Trial) -> None:
    process = trial.box.spawn(f"read go; ({HEARTBEAT}) > /dev/null 2>&1 &")
    process.stdin.write("\n")
    same(process.wait(PATIENCE_SECONDS), 0)
    same(eventually(lambda: trial.fs.exists("beats")), True)
    process.kill()
    same((process.poll(), trial.is_beating()), (0, False))


@interactive
def check_unread_output_holds_it_up_and_is_not_lost(trial: Trial) -> None:
    process = trial.box.spawn("read go; head -c 40000000 /dev/zero; touch done")
    process.stdin.write("\n")
    size = len(next(process.stdout))
    time.sleep(0.5)
    same(trial.fs.exists("done"), False)
    same((size + sum(map(len, process.stdout)), process.wait(PATIENCE_SECONDS)), (40_000_000, 0))


@interactive
def check_a_terminal(trial: Trial) -> None:
    script = "[ -t 0 ] && [ -t 2 ] && stty -echo size; read go; stty size > /dev/tty; exec sleep 60"
    process = trial.box.spawn(script, pty=True)
    same(_until(process.stdout, b"\n"), b"24 80\r\n")
    process.resize(50, 132)
    process.stdin.write("\n")
    same(_until(process.stdout, b"132\r\n").strip(), b"50 132")
    process.stdin.write("\x03")
    same(process.wait(PATIENCE_SECONDS), -signal.SIGINT)


def _until(chunks: Iterator[bytes], end: bytes) -> bytes:
    text = b""
    while not text.endswith(end) and (chunk := next(chunks, b"")):
        text += chunk
    return text
