"""Wasm programs, which every provider runs. See probe.wat."""

from __future__ import annotations

import threading

from snapcache.sandbox.conformance.trial import Trial, raises, same
from snapcache.sandbox.errors import CommandCancelledError, CommandTimeoutError


def check_fs_and_exec_see_each_other(trial: Trial) -> None:
    trial.fs.write("in.txt", "from fs")
    same(trial.output(["probe.wat", "read", "in.txt"]), "from fs")
    trial.fs.chmod("top.txt", 0o700)
    for path in ("src/new.txt", "top.txt"):
        trial.output(["probe.wat", "write", path], stdin="from wasm")
        same(trial.fs.read(path), b"from wasm")
    same(trial.fs.stat("top.txt").mode, 0o700)


def check_exit_codes(trial: Trial) -> None:
    commands = (["probe.wat", "exit", "0"], ["probe.wat", "exit", "7"], ["missing.wasm"])
    same([trial.box.exec(command).exit_code for command in commands], [0, 7, 127])


def check_separate_streams(trial: Trial) -> None:
    result = trial.box.exec(["probe.wat", "streams"])
    same((result.stdout, result.stderr, result.backend), (b"out", b"err", trial.backend))


def check_environment_of_one_command(trial: Trial) -> None:
    same(trial.output(["probe.wat", "vars"], env={"GREETING": "a b"}), "GREETING=a b\0")
    same(trial.output(["probe.wat", "vars"]), "")


def check_working_directory_is_all_that_it_sees(trial: Trial) -> None:
    same(trial.output(["/probe.wat", "read", "deep/b.txt"], cwd="src"), "b\n")
    same(trial.box.exec(["/probe.wat", "read", "../top.txt"], cwd="src").exit_code, 1)


def check_large_output(trial: Trial) -> None:
    same(trial.box.exec(["probe.wat", "big"]).stdout, bytes(8 << 20))


def check_timeout(trial: Trial) -> None:
    with raises(CommandTimeoutError):
        trial.box.exec(["probe.wat", "loop"], timeout=0.1)
    same(trial.output(["probe.wat", "read", "top.txt"]), "top\n")


def check_cancelled_beforehand_never_starts(trial: Trial) -> None:
    cancel = threading.Event()
    cancel.set()
    with raises(CommandCancelledError):
        trial.box.exec(["probe.wat", "write", "started"], cancel=cancel)
    same(trial.fs.exists("started"), False)


def check_cancellation_in_flight(trial: Trial) -> None:
    box, cancel = trial.box, threading.Event()
    threading.Timer(0.2, cancel.set).start()
    with raises(CommandCancelledError):
        box.exec(["probe.wat", "loop"], cancel=cancel)
