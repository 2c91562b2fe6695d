"""Hosts that hide syscalls, deny mounts, or are not Linux; made with seccomp filters."""

import json
import sys

import pytest

from support.hosts import denying
from support.tools import need
from support.world import REPOSITORY, need_overlay, tree_of

BUILD = ("--", "sh", "-c", "mkdir -p build/out && tee build/out/a < src/a")
DECLARED = ("--input", "src", "--output", "build/out")
# Python as it is where there is no Linux. Libraries that ask for the platform are loaded first.
ELSEWHERE = """
import ctypes, os, select, shutil, signal, subprocess, sys, wasmtime
for module, names in {
    os: "O_PATH O_TMPFILE copy_file_range eventfd getxattr listxattr memfd_create pidfd_open pipe2 "
    "posix_fadvise posix_fallocate removexattr sched_getaffinity setxattr splice fdatasync waitid",
    signal: "sigtimedwait sigwaitinfo pidfd_send_signal",
    sys.modules["_signal"]: "sigtimedwait sigwaitinfo pidfd_send_signal",
    select: "epoll",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.platform = "darwin"
"""
# /dev/fd stays, as other systems have one too.
WITHOUT_PROC = """
mkdir -p ../proc ../dev && mount --rbind /proc ../proc && mount --rbind /dev ../dev &&
mount -t tmpfs none /dev && ln -s $(realpath ../dev)/* /dev && rm /dev/fd &&
ln -s $(realpath ../proc)/self/fd /dev/fd && mount -t tmpfs none /proc && exec "$@"
"""


@pytest.fixture
def project(world):
    world.write({"src/a": "1\n", "notes": ""})

    def on(prefix, verb, *words, **options):
        report = world.root / "report.json"
        result = world.call(*prefix, world.program, verb, "--report", report, *words, **options)
        assert result.returncode == 0, result.stderr
        return json.loads(report.read_text()) | {"stdout": result.stdout.decode()}

    world.on = on
    return world


def not_linux(world):
    need_overlay()
    world.write({"../site/sitecustomize.py": ELSEWHERE})
    hide = ("unshare", "-Urm", "sh", "-c", WITHOUT_PROC, "sh")
    return (*hide, *denying("linux"), "env", f"PYTHONPATH={world.root}/site")


@pytest.mark.parametrize("what", ["syscall-info", "filters", "ptrace"])
def test_what_cannot_be_traced_is_run_and_not_stored(project, what):
    for text in ("1\n", "2\n"):
        project.write({"src/a": text})
        report = project.on(denying(what), "run", *BUILD)
        assert (report["reason_code"], report["stdout"]) == ("untraced", text)
    doctor = project.call(*denying(what), project.program, "doctor").stdout
    assert b"FAIL  tracing" in doctor
    assert b"only commands with --input are cached" in doctor


@pytest.mark.parametrize("host", [lambda _: denying("ptrace"), not_linux])
def test_with_inputs_and_outputs_it_is_cached_in_place(project, host):
    prefix, probe = host(project), ("--", "sh", "-c", f"{BUILD[-1]}; pwd -P")
    for text, outcome in (("1\n", "miss"), ("1\n", "hit"), ("2\n", "miss"), ("1\n", "hit")):
        project.sh("rm -rf build")
        project.write({"src/a": text})
        report = project.on(prefix, "run", *DECLARED, *probe)
        assert (report["outcome"], report["backend"]) == (outcome, "native"), report["reason"]
        left = tree_of(project.work)
        assert report["stdout"] == project.sh(f"rm -r build; {probe[-1]}")
        assert left == tree_of(project.work)


@pytest.mark.parametrize("stray", ["echo x >> notes", "rm -f notes", "touch more"])
def test_in_place_a_change_beside_the_outputs_is_not_stored_until_it_is_declared(project, stray):
    words, name = (*BUILD[:-1], f"{BUILD[-1]}; {stray}"), stray.split()[-1]
    report = project.on(denying("ptrace"), "run", *DECLARED, *words)
    assert report["reason"].startswith(f"{name} changed while it ran untraced; add that as an")
    followed = [project.on(denying("ptrace"), "run", *DECLARED, "--output", name, *words)]
    assert followed[0]["outcome"] == "miss"


def test_without_linux_the_package_imports_and_snapshots_and_wasm_work(project):
    prefix = not_linux(project)
    project.call(*prefix, sys.executable, "-c", "from snapcache import *", check=True)
    project.sh("for n in $(seq 700); do echo $n > src/$n; done; ln -s a src/link")
    for words in ("save tree src", "restore tree copy"):
        project.call(*prefix, project.program, "snapshot", *words.split(), check=True)
    assert tree_of(project.work / "copy") == tree_of(project.work / "src")
    module = REPOSITORY / "tests/released/copy.wat"
    project.write({"in/source": "text"})
    for outcome in ("miss", "hit"):
        report = project.on(prefix, "wasm", module, "--in", "in", "--out", "out")
        assert (report["outcome"], project.sh("cat out/copy; rm -r out")) == (outcome, "text")


def test_a_denied_overlay_is_tried_once_and_not_held_against_another_process(project):
    need("strace")
    words = ("--setup", "cp src/a made", "--", "cat", "made")
    assert project.on(denying("mounts"), "fork", *words)["backend"] == "copy"
    log = project.root / "calls"
    watched = (*denying("mounts"), "strace", "-feunshare", "-o", log)
    report = project.on(watched, "fork", *words)
    assert (report["outcome"], report["backend"], report["stdout"]) == ("hit", "copy", "1\n")
    assert "unshare" not in log.read_text()
    need_overlay()
    assert project.on((), "fork", *words)["backend"] == "overlay"
