"""Spawned commands, asyncio, and what many sandboxes leave behind."""

import asyncio
import inspect
import os
import signal
import sys
import textwrap
import threading
import time
from pathlib import Path

import pytest

import snapcache
from support.world import need_overlay, wait_until

# Each sandbox gets a server, an open connection to it, a terminal and a daemon.
CROWD = """
    import os, socket, sys, threading, time, snapcache
    from concurrent.futures import ThreadPoolExecutor

    def use(number):
        box = snapcache.open_sandbox(".", backend=BACKENDS[number % 3], network="private")
        server = box.spawn(["perl", "-MIO::Socket", "-e", SERVER])
        next(server.stdout)
        line = socket.create_connection(("127.0.0.1", box.expose(8000)))
        assert line.recv(2) == b"hi"
        box.spawn("cat", pty=True)
        box.exec("setsid sleep 300 > /dev/null 2>&1 &")
        box.checkpoint()
        return box, line

    BACKENDS = ("overlay", "copy", "native")
    SERVER = '$| = 1; $s = IO::Socket::INET->new(LocalPort => 8000, Listen => 1); print "up";'
    SERVER += '$c = $s->accept; print $c "hi"; sleep'
"""


def processes_with(marker):
    """Every process of a sandbox inherits the caller's variables."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if marker.encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


def test_fifty_sandboxes_from_threads_leave_nothing(world):
    need_overlay()
    code = textwrap.dedent(CROWD) + textwrap.dedent("""
        def visit(number):
            box, line = use(number)
            box.close()
            with line:
                assert line.recv(1) == b""

        def state():
            children = [open(f"/proc/self/task/{task}/children").read() for task in [os.getpid()]]
            return os.listdir("/proc/self/fd"), open("/proc/mounts").read(), children

        before = state()
        with ThreadPoolExecutor(10) as pool:
            list(pool.map(visit, range(50)))
        while threading.active_count() > 1:
            time.sleep(0.01)
        assert state() == before, (state(), before)
        print("closed", flush=True)
        input()
    """)
    with world.start(sys.executable, "-c", code, stdin=-1) as caller:
        assert caller.stdout.readline() == b"closed\n", caller.stderr.read()
        assert processes_with(str(world.cache)) == [caller.pid]
        caller.communicate(b"\n")
    assert list(world.cache.glob("data/*/sandboxes/*")) == []
    assert list(world.cache.glob("cache/*/scratch/*")) == []


@pytest.mark.parametrize("count", [6, pytest.param(50, marks=pytest.mark.slow)])
def test_a_killed_caller_leaves_nothing(world, count):
    need_overlay()
    code = textwrap.dedent(CROWD) + textwrap.dedent(f"""
        with ThreadPoolExecutor(10) as pool:
            boxes = list(pool.map(use, range({count})))
        twin = boxes[0][0].fork()
        snapcache.open_sandbox(".", setup="sleep 301")
    """)
    mounts = Path("/proc/mounts").read_text()

    def is_setting_up():
        assert caller.poll() is None, caller.stderr.read()
        return b"301" in world.call("ps", "-o", "args", *map(str, own())).stdout.split()

    def own():
        return processes_with(str(world.cache))

    with world.start(sys.executable, "-c", code) as caller:
        wait_until(is_setting_up, 200)
        assert len(own()) > 4 * count
        caller.kill()
    wait_until(lambda: not own())
    assert Path("/proc/mounts").read_text() == mounts


def test_a_command_that_floods_is_held_up_and_can_still_be_ended(open_box):
    box = open_box("native")
    for end, status in ((lambda p: p.send_signal(signal.SIGINT), -2), (lambda p: p.kill(), -9)):
        process = box.spawn(["yes"])
        next(process.stdout)
        time.sleep(0.3)
        end(process)
        assert process.wait(30) == status
        assert len(process.stdout.read()) < 10 << 20


def test_the_end_of_a_with_block_drops_no_output(open_box):
    with open_box("native").spawn("head -c 8420000 /dev/zero") as process:
        process.wait(float("inf"))
    assert len(process.stdout.read()) == 8_420_000


@pytest.mark.parametrize("text", ["line\n", "part"])
def test_the_end_of_input_reaches_a_terminal(open_box, text):
    box = open_box("native")
    typed = box.spawn("cat > typed", pty=True)
    typed.stdin.write(text)
    typed.stdin.close()
    assert (typed.wait(30), box.spawn("cat > given", pty=True, stdin=text).wait(30)) == (0, 0)
    assert box.fs.read_text("typed") == box.fs.read_text("given") == text


def test_a_write_to_a_closed_stdin_fails_at_once(open_box):
    with pytest.raises(BrokenPipeError):
        open_box("native").spawn("exec sleep 500 <&-").stdin.write(bytes(1 << 20))


def test_the_timeout_and_cancel_of_a_spawned_command(open_box):
    box, cancel = open_box("native"), threading.Event()
    assert box.spawn("sleep 60", timeout=0.1).wait(30) == -signal.SIGTERM
    process = box.spawn("sleep 60", cancel=cancel)
    cancel.set()
    assert process.wait(30) < 0
    with pytest.raises(snapcache.CommandCancelledError):
        box.spawn("true", cancel=cancel)


def test_an_interactive_shell_has_job_control(open_box, disk_backend):
    with open_box(disk_backend).spawn(["bash", "--norc", "-i"], pty=True) as shell:
        shell.stdin.write("sh -c 'echo at work | tr a-z A-Z; exec sleep 60'\n")
        seen = b""
        while b"AT WORK" not in seen:
            seen += next(shell.stdout)
        shell.stdin.write("\x1a")
        while b"Stopped" not in seen:
            seen += next(shell.stdout)
        shell.stdin.write("kill -9 %1; wait; exit 4\nexit 4\n")
        assert shell.wait(30) == 4


def test_what_can_not_start_is_a_status_and_a_message(open_box, disk_backend):
    box = open_box(disk_backend)
    for pty in (False, True):
        process = box.spawn(["no-such-program"], pty=pty)
        assert b"command not found" in process.stdout.read() + process.stderr.read()
        assert process.wait(30) == 127


def test_a_command_is_as_under_subprocess(world, open_box, disk_backend):
    script = "grep -E '^Sig(Blk|Pnd)' /proc/self/status; perl -MPOSIX -e 'print setsid() > 0'"
    box = open_box(disk_backend)
    box.exec("kill -USR1 0")
    assert box.exec(f"{script}; yes | true").stdout.decode() == world.sh(script)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda box: box.spawn("true", pty=True, cache=True),
        lambda box: box.spawn("true").resize(24, 80),
        lambda box: box.spawn("true", pty=True).resize(0, 80),
        lambda box: box.spawn("true").send_signal(999),
        lambda box: box.spawn("true").wait(-1),
        lambda box: box.spawn("cat", stdin="all").stdin.write("more"),
        lambda box: box.expose(0),
        lambda box: box.restore(7),
        lambda box: box.diff("src"),
        lambda box: box.diff(None),
        lambda box: box.exec("true", cancel=1),
        lambda box: snapcache.open_sandbox(backend=[]),
        lambda box: snapcache.open_sandbox(network="none"),
        lambda box: snapcache.open_sandbox(setup=[""]),
        lambda box: snapcache.open_sandbox(backend="copy", shell=True),
        lambda box: snapcache.open_sandbox(options={"host": "a"}),
    ],
)
def test_a_wrong_argument_is_a_usage_error(open_box, misuse):
    with pytest.raises(snapcache.UsageError, match=r";|must|, not"):
        misuse(open_box("native"))


@pytest.mark.parametrize("name", ["Sandbox", "Files", "Process"])
def test_the_asyncio_face_has_the_same_methods_and_arguments(name):
    plain, face = getattr(snapcache, name), getattr(snapcache, f"Async{name}")
    for method, function in vars(plain).items():
        if inspect.isfunction(function) and not method.startswith("_"):
            signatures = (inspect.signature(each) for each in (function, getattr(face, method)))
            assert next(signatures).parameters == next(signatures).parameters


def test_many_commands_are_awaited_at_once_and_a_cancelled_read_loses_nothing(world):
    count = (os.cpu_count() or 1) + 12
    meeting = f"touch $0; until [ $(ls | wc -l) = {count} ]; do sleep 0.05; done"

    async def main():
        async with snapcache.open_async_sandbox(world.work, backend="copy") as box:
            commands = (["sh", "-c", meeting, str(number)] for number in range(count))
            await asyncio.gather(*(box.exec(each, timeout=60) for each in commands))
            async with await box.spawn("cat") as process:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(anext(process.stdout), 0.05)
                with pytest.raises(TimeoutError):
                    await process.wait(0.05)
                await process.stdin.write("kept")
                assert await anext(process.stdout) == b"kept"
            assert process.poll() == -signal.SIGKILL

    asyncio.run(main())


def test_a_cancelled_opening_leaves_no_sandbox(world):
    async def main():
        task = asyncio.create_task(snapcache.open_async_sandbox(world.work, backend="copy"))
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert list(world.cache.glob("data/*/sandboxes/*")) == []
