"""Native commands."""

from __future__ import annotations

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from snapcache.sandbox.conformance.trial import (
    HEARTBEAT,
    PATIENCE_SECONDS,
    Trial,
    eventually,
    fails,
    native,
    raises,
    same,
)
from snapcache.sandbox.errors import CommandCancelledError, CommandTimeoutError


@native
def check_fs_and_exec_see_each_other(trial: Trial) -> None:
    trial.fs.write("in.txt", "from fs")
    trial.fs.rm("top.txt")
    script = "cat in.txt; [ ! -e top.txt ] && echo made > out.txt && rm src/a.txt && mv src lib"
    same(trial.output(script), "from fs")
    same((trial.fs.read("out.txt"), trial.fs.readdir("lib")), (b"made\n", ["deep"]))
    trial.fs.write("tool", "#!/bin/sh\necho ran\n")
    trial.fs.chmod("tool", 0o755)
    same(trial.output(["./tool"]), "ran\n")


@native
def check_exit_codes(trial: Trial) -> None:
    for command, expected in (
        (["true"], 0),
        ("exit 3", 3),
        ("exit 124", 124),
        ("exit 255", 255),
        ("kill -KILL $$", -signal.SIGKILL),
        (["./top.txt"], 126),
        (["no-such-program"], 127),
    ):
        same(trial.box.exec(command).exit_code, expected)


@native
def check_separate_streams(trial: Trial) -> None:
    result = trial.box.exec(r"printf 'a\0\377'; printf b >&2; printf c >> /dev/stdout")
    expected = (b"a\0\xffbc", b"") if trial.box.traits.combines_output else (b"a\0\xffc", b"b")
    same((result.stdout, result.stderr, result.backend), (*expected, trial.backend))


@native
def check_arguments_stay_text(trial: Trial) -> None:
    words = ["two words", "$HOME", "*", "'\"; exit 1", ""]
    same(trial.output(["printf", "%s|", *words]), "|".join(words) + "|")


@native
def check_stdin(trial: Trial) -> None:
    text = "0123456789" * 100_000
    same((trial.output("cat", stdin=text), trial.output("cat")), (text, ""))
    same(trial.output("true", stdin=text), "")


@native
def check_environment_of_one_command(trial: Trial) -> None:
    script = 'echo "${GREETING-unset} ${HOME-unset}"; export LEAK=1'
    same(trial.output(script, env={"GREETING": "a b", "HOME": None}), "a b unset\n")
    same(trial.output('echo "${GREETING-unset} ${LEAK-unset}"'), "unset unset\n")


@native
def check_working_directory_of_one_command(trial: Trial) -> None:
    root = trial.box.root
    same(trial.output("cat b.txt; pwd; cd ..", cwd="src/deep"), f"b\n{root}/src/deep\n")
    same((trial.output("pwd"), trial.output("pwd", cwd="../..")), (f"{root}\n", f"{root}\n"))
    fails("ENOENT", lambda path: trial.box.exec("true", cwd=path), "missing")
    fails("ENOTDIR", lambda path: trial.box.exec("true", cwd=path), "top.txt")


@native
def check_compound_commands(trial: Trial) -> None:
    script = (
        "false || echo one; true && (cd src; echo $(cat a.txt)); for n in 1 2; do echo $n; done"
    )
    same(trial.output(script), "one\na\n1\n2\n")


@native
def check_pipelines_and_find(trial: Trial) -> None:
    trial.fs.write("src/new.txt", "")
    trial.fs.rm("src/a.txt")
    found = trial.output("find . -name '*.txt' | sort | cut -c 3-")
    same(found.split(), ["src/deep/b.txt", "src/new.txt", "top.txt"])
    same(trial.output("yes | head -n 2"), "y\ny\n")


@native
def check_large_output(trial: Trial) -> None:
    result = trial.box.exec("head -c 5000000 /dev/zero >&2; head -c 20000000 /dev/zero")
    same((result.stdout, result.stderr), trial.streams(bytes(20_000_000), bytes(5_000_000)))


@native
def check_commands_at_once(trial: Trial) -> None:
    script = "touch $0; until [ -e $1 ]; do sleep 0.01; done; echo $0"
    with ThreadPoolExecutor(2) as pool:
        outputs = pool.map(trial.output, (["sh", "-c", script, *pair] for pair in ("ab", "ba")))
        same(list(outputs), ["a\n", "b\n"])


@native
def check_timeout(trial: Trial) -> None:
    began = time.monotonic()
    with raises(CommandTimeoutError):
        trial.box.exec(f"sleep {PATIENCE_SECONDS}", timeout=0.2)
    same(0.2 <= time.monotonic() - began < PATIENCE_SECONDS, True)
    same(trial.output("echo usable"), "usable\n")


@native
def check_cancelled_beforehand_never_starts(trial: Trial) -> None:
    cancel = threading.Event()
    cancel.set()
    with raises(CommandCancelledError):
        trial.box.exec("touch started", cancel=cancel)
    same(trial.output("ls"), "probe.wat\nsrc\ntop.txt\n")


@native
def check_cancellation_in_flight(trial: Trial) -> None:
    error = cancelled_once_it_beats(trial, f"trap 'echo bye; exit' TERM; echo hi; {HEARTBEAT}")
    if trial.box.traits.cancels:
        # A shell may say on stderr that its child was terminated.
        lines = error.stdout.splitlines()
        same([lines[0], lines[-1]] if trial.box.traits.combines_output else lines, [b"hi", b"bye"])


@native
def check_a_child_that_ignores_sigterm_is_killed_with_its_descendants(trial: Trial) -> None:
    # One grandchild is orphaned at once, and `set -m` gives it a process group of its own.
    orphan = f"(set -m; ({HEARTBEAT}) &) 2> /dev/null"
    cancelled_once_it_beats(trial, f"trap '' TERM; {orphan}; ({HEARTBEAT}) & wait")


@native
def check_a_descendant_that_outlives_sigterm_is_killed(trial: Trial) -> None:
    cancelled_once_it_beats(trial, f"(trap '' TERM; {HEARTBEAT}) & wait")


@native
def check_a_background_process_lasts_until_close(trial: Trial) -> None:
    box = trial.open(name="background")
    same(box.exec(f"(sleep 0.5; echo late; {HEARTBEAT}) & echo started").exit_code, 0)
    same(eventually(lambda: box.fs.exists("beats")), True)
    box.close()
    woken = trial.attach("background")
    beats = woken.fs.read("beats")
    time.sleep(0.3)
    same(woken.fs.read("beats"), beats)


def cancelled_once_it_beats(trial: Trial, script: str) -> CommandCancelledError:
    cancel, began = threading.Event(), time.monotonic()
    with ThreadPoolExecutor(1) as pool, raises(CommandCancelledError) as caught:
        running = pool.submit(trial.box.exec, script, cancel=cancel)
        eventually(lambda: running.done() or trial.fs.exists("beats"))
        cancel.set()
        running.result()
    same(time.monotonic() - began < PATIENCE_SECONDS, True)
    same(trial.is_beating(), not trial.box.traits.cancels)
    return caught[0]
