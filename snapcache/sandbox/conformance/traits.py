"""Each declared trait, held to what happens, whether it is true or false."""

from __future__ import annotations

import errno
import os
import socket
import warnings

from snapcache.errors import UnavailableError
from snapcache.sandbox.conformance.exec import cancelled_once_it_beats
from snapcache.sandbox.conformance.network import python
from snapcache.sandbox.conformance.trial import (
    HEARTBEAT,
    PATIENCE_SECONDS,
    Trial,
    interactive,
    native,
    same,
)
from snapcache.sandbox.errors import FallbackWarning, NativeCommandError

_CONNECT = "import socket, sys; print(socket.socket().connect_ex(('127.0.0.1', int(sys.argv[1]))))"


def check_native_commands(trial: Trial) -> None:
    try:
        trial.output("touch ran")
    except NativeCommandError:
        pass
    same(trial.fs.exists("ran"), trial.box.traits.native_commands)


def check_a_fallback_is_loud_and_used_only_if_needed(trial: Trial) -> None:
    box = trial.open(fallback="native")
    box.fs.write("in.txt", "from fs")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = box.exec("cat in.txt; mv src lib; exit 3")
    is_loud = any(warning.category is FallbackWarning for warning in caught)
    expected = (False, trial.backend) if box.traits.native_commands else (True, "native")
    same((is_loud, result.backend), expected)
    same((result.exit_code, result.stdout), (3, b"from fs"))
    same((box.fs.exists("src"), box.fs.read("lib/deep/b.txt")), (False, b"b\n"))


def check_writes_in_place(trial: Trial) -> None:
    box = trial.box
    box.fs.write("top.txt", "changed")
    box.fs.rm("src/a.txt")
    box.fs.rename("src/deep", "moved")
    box.exec(["probe.wat", "write", "made"])
    box.close()
    reached = [
        (trial.folder / "top.txt").read_text() == "changed",
        not (trial.folder / "src/a.txt").exists(),
        (trial.folder / "moved").exists(),
        (trial.folder / "made").exists(),
    ]
    same(reached, [box.traits.writes_in_place] * 4)


def check_sees_folder(trial: Trial) -> None:
    box = trial.box
    (trial.folder / "later.txt").touch()
    same(box.fs.exists("later.txt"), box.traits.sees_folder)


def check_keeps_path(trial: Trial) -> None:
    same(trial.box.root == str(trial.folder), trial.box.traits.keeps_path)


def check_guards_host(trial: Trial) -> None:
    box, outside = trial.box, trial.place / "outside.txt"
    if box.traits.native_commands:
        box.exec(["touch", outside])
    else:
        box.exec(["probe.wat", "write", outside])
    same(not outside.exists(), box.traits.guards_host)


def check_checks_modes(trial: Trial) -> None:
    trial.fs.chmod("top.txt", 0o444)
    try:
        trial.fs.write("top.txt", "changed")
    except PermissionError:
        pass
    is_denied = trial.fs.read("top.txt") == b"top\n"
    # A remote host has its own users.
    user = int(trial.output(["id", "-u"])) if trial.box.traits.native_commands else os.geteuid()
    same(is_denied, trial.box.traits.checks_modes and user != 0)


@native
def check_combines_output(trial: Trial) -> None:
    result = trial.box.exec("echo out; echo err >&2")
    same((result.stdout, result.stderr), trial.streams(b"out\n", b"err\n"))


@native
def check_cancels(trial: Trial) -> None:
    cancelled_once_it_beats(trial, HEARTBEAT)


@native
def check_inherits_host_env(trial: Trial) -> None:
    name = f"SNAPCHECK_{os.urandom(4).hex()}"
    os.environ[name] = "the caller's"
    try:
        found = trial.output(f'echo "${name}"')
    finally:
        del os.environ[name]
    same(found == "the caller's\n", trial.box.traits.inherits_host_env)


@interactive
def check_interactive(trial: Trial) -> None:
    process = trial.box.spawn("read word; [ -t 0 ] && exit $word", pty=True)
    process.stdin.write("7\n")
    same(process.wait(PATIENCE_SECONDS), 7)


def check_private_network(trial: Trial) -> None:
    try:
        box = trial.open(network="private")
    except UnavailableError:
        same(trial.box.traits.private_network, False)
        return
    if box.traits.native_commands:
        with socket.create_server(("127.0.0.1", 0)) as server:
            result = box.exec(python(_CONNECT, str(server.getsockname()[1])))
        same(result.stdout, b"%d\n" % errno.ECONNREFUSED)
