"""Raw syscalls, the tables, and what can't be traced."""

import os
import re
import subprocess
import sys
import tempfile

import pytest

from snapcache.tracing import syscalls
from support.hosts import denying
from support.tools import lacking, need
from support.world import need_overlay

HEADERS = {
    "x86_64": ["-I/usr/include/x86_64-linux-gnu", "-include", "asm/unistd_64.h"],
    "aarch64": ["-I/usr/aarch64-linux-gnu/include", "-include", "asm/unistd.h"],
}


def python(code):
    return (
        f"{sys.executable} -ISc 'import os, ctypes; c = ctypes.CDLL(None, use_errno=True); {code}'"
    )


@pytest.mark.parametrize("machine", syscalls.MACHINES)
def test_the_tables_agree_with_the_kernels_headers(machine):
    need("cpp")
    if not os.path.isdir(HEADERS[machine][0][2:]):
        lacking(f"the kernel's headers for {machine} are not installed")
    table = {}
    for name, value in vars(syscalls).items():
        if name.isupper() and isinstance(value, dict) and name != "DESCRIPTOR_ARGUMENTS":
            table |= value
    source = "".join(f"{name} __NR_{name}\n" for name in table)
    command = ["cpp", "-P", "-nostdinc", *HEADERS[machine]]
    output = subprocess.run(
        command, input=source, text=True, capture_output=True, check=True
    ).stdout
    known = {name: int(number) for name, number in re.findall(r"^(\w+) (\d+)$", output, re.M)}
    ours = syscalls.numbers(table, machine)
    # Calls newer than the headers have one number everywhere.
    assert {name: n for name, n in ours.items() if name in known or n < 451} == known


@pytest.mark.parametrize(
    "code",
    [
        'print(open(os.open("f", 0, dir_fd=os.open("d", os.O_PATH))).read())',
        'os.fchdir(os.open("d", 0)); print(open("f").read())',
        'print(os.fstat(os.open("d/f", os.O_PATH)).st_size)',
        'print(os.read(c.syscall(437, -100, b"d/f", bytes(24), ctypes.c_size_t(24)), 9))',
        'import threading; threading.Thread(target=lambda: print(open("d/f").read())).start()',
        'import threading as t; t.Thread(target=os.execvp, args=("cat", ["cat", "d/f"])).start()',
        'os.link("d/f", "g"); print(open("g").read()); os.unlink("g")',
        'os.rename("d", "e"); print(open("e/f").read()); os.rename("e", "d")',
        'open("g", "w"); c.renameat2(-100, b"g", -100, b"d/f", 2); print(open("g").read()); os.rename("g", "d/f")',  # noqa: E501
    ],
)
def test_a_read_is_seen_however_it_is_made(world, code):
    world.write({"d/f": "1"})
    assert [world.run(python(code)).outcome for _ in range(2)] == ["miss", "hit"]
    world.write({"d/f": "22"})
    assert world.run(python(code)).stdout.decode() == world.sh(python(code))


@pytest.mark.parametrize(
    "code",
    [
        'os.fchmod(os.open("f", 0), 0o700)',
        'os.truncate("f", 2)',
        'import mmap; mmap.mmap(os.open("f", os.O_RDWR), 0)[:1] = b"X"',
        'd = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600); os.write(d, b"new"); os.unlink("f"); '
        'c.linkat(-100, b"/proc/self/fd/%d" % d, -100, b"f", 0x400)',
        's = os.stat("f"); open("f", "r+").write("X"); os.utime("f", ns=(0, s.st_mtime_ns))',
    ],
)
def test_a_change_is_seen_however_it_is_made(world, code):
    states = []
    for outcome in ("miss", "hit"):
        world.sh("rm -f f; echo original >f")
        assert world.run(python(code)).outcome == outcome
        states.append(world.sh("stat -c %a f; cat f"))
    world.sh("rm -f f; echo original >f")
    assert states == [world.sh(f"{python(code)}; stat -c %a f; cat f")] * 2


def test_io_uring_is_refused(world):
    code = "c.syscall(425, 1, bytes(120)); print(os.strerror(ctypes.get_errno()))"
    assert world.run(python(code)).stdout == b"Function not implemented\n"


def test_what_a_record_can_not_hold_is_not_stored(world):
    need_overlay()
    attribute = python('open("f", "w"); os.setxattr("f", "user.a", b"1")')
    assert world.run(attribute).report["reason_code"] == "unsupported_change"
    assert (
        world.run("unshare -Urm mount -t tmpfs none /mnt").report["reason_code"]
        == "incomplete_trace"
    )


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="int 0x80 is x86's")
def test_a_foreign_abi_is_not_stored(world):
    need("cc")
    world.write({"p.c": 'int main(void) { int n = 20; asm volatile("int $0x80" : "+a"(n)); }'})
    if world.call("sh", "-c", "cc p.c -o p && ./p").returncode:
        pytest.skip("this kernel runs no 32-bit calls, so there is nothing to miss")
    assert world.run("./p").report["reason_code"] == "incomplete_trace"


def test_signals_do_not_change_what_a_call_answers(world):
    script = "for i in $(seq 150); do true & for j in $(seq 20); do [ -d / ] || echo no; done; done"
    assert world.run(script + "; wait").stdout == b""


@pytest.mark.parametrize(
    ("build", "script"),
    [
        ("true", "strace -o /dev/null cat in"),
        ("echo 'int main(void) {}' | cc -fsanitize=leak -xc - -o p", "./p && cat in"),
    ],
)
def test_an_untraceable_command_is_reported_and_remembered(world, build, script):
    need("strace", "cc")
    world.write({"in": "1"})
    world.sh(build)
    assert world.run(script).report["reason_code"] == "untraceable"
    second = world.run(script)
    assert (second.returncode, second.stdout, second.report["reason_code"]) == (0, b"1", "untraced")
    assert [world.run(script, "--input", "in").outcome for _ in range(2)] == ["miss", "hit"]
    world.write({"in": "2"})
    assert world.run(script, "--input", "in").stdout == b"2"


def test_a_setuid_program_is_reported_and_then_works(unprivileged_world):
    world = unprivileged_world
    need("passwd")
    assert world.run("passwd --status").report["reason_code"] == "untraceable"
    assert world.run("passwd --status").stdout == world.call("passwd", "--status").stdout


def test_without_ptrace_declared_inputs_are_cached_through_a_copy(unprivileged_world):
    world = unprivileged_world

    def run(*flags):
        words = ("run", *flags, "--", "sh", "-c", "cat in >out; rm -f old")
        return world.call(*denying("ptrace"), world.program, *words, check=True).stderr.decode()

    world.write({"in": "1"})
    assert re.search("uncached.*snapcache doctor.*--input", run())
    for content, outcome in (("1", "miss"), ("1", "hit"), ("2", "miss")):
        world.sh(f"rm out; printf {content} >in; : >old")
        assert outcome in run("--input", ".")
        assert (world.read("out"), sorted(os.listdir(world.work))) == (content, ["in", "out"])


def test_a_write_by_memory_map_on_tmpfs_is_seen(world):
    code = 'import mmap; m = mmap.mmap(os.open("f", os.O_RDWR), 0); m[0] += 1'
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        for outcome in ("miss", "hit"):
            world.sh("echo 1 >f", cwd=folder)
            assert world.run(python(code), cwd=folder).outcome == outcome
            assert world.sh("cat f", cwd=folder) == "2\n"


def test_threads_that_race_to_make_folders_are_no_strangers(world):
    need("node")
    code = 'for (let n = 0; n < 300; n++) for (const d of [n, n + "/a"]) fs.promises.mkdir("o/" + d, {recursive: true})'  # noqa: E501
    result = world.run(f"node -e '{code}'")
    assert result.outcome == "miss", result.reason
