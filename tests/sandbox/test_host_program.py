"""The API as a guest in someone else's program."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import snapcache
from support.hosts import denying
from support.world import need_overlay, wait_until

PARENT_OF = "parent() { sed -n 's/^PPid:.//p' /proc/$1/status; }"


def python(code):
    return sys.executable, "-c", textwrap.dedent(code)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_importing_the_package_loads_nothing(world):
    code = """
        import sys
        before = set(sys.modules)
        import snapcache
        print(*set(sys.modules) - before)
        from snapcache import errors
        print("snapcache.sandbox" in sys.modules, hasattr(snapcache, "nothing"))
        from snapcache import *
        print(open_sandbox.__name__, "Sandbox" in dir(snapcache), "wasmtime" in sys.modules)
    """
    lines = world.call(*python(code), check=True).stdout.decode().splitlines()
    assert lines == ["snapcache", "False False", "open_sandbox True False"]


def test_the_caller_is_left_as_it_was(world):
    need_overlay()
    code = """
        import os, signal, socket, snapcache

        def state():
            status = open("/proc/self/status").read().splitlines()
            return (
                [line for line in status if line.startswith(("SigBlk", "SigIgn", "Umask", "Cap"))],
                [signal.getsignal(number) for number in signal.valid_signals()],
                [os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "user")],
                os.getcwd(), dict(os.environ), os.listdir("/proc/self/fd"),
                open(f"/proc/self/task/{os.getpid()}/children").read(),
            )

        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        socket.setdefaulttimeout(0.001)
        os.register_at_fork(before=lambda: print("forked"))
        before = state()
        for backend in ("native", "overlay", "copy", "memory"):
            with snapcache.open_sandbox(".", backend=backend) as box, box.fork() as twin:
                if twin.traits.native_commands:
                    assert twin.exec("kill 0; sleep 9", stdin=bytes(1 << 20)).exit_code == -15
                twin.snapshot()
        snapcache.run("echo out; echo err >&2")
        assert state() == before, (state(), before)
    """
    result = world.call(*python(code), check=True)
    assert (result.stdout, result.stderr) == (b"", b"")


def test_many_threads_each_with_a_fork(backend, open_box):
    base = open_box(backend)

    def work(number):
        with base.fork() as box:
            box.fs.write(f"own{number}", str(number))
            if box.traits.native_commands:
                return box.exec(["cat", f"own{number}"]).stdout
            return box.fs.read(f"own{number}")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: base.fs.write(f"shared/{number}", "x"), range(6)))
        assert list(pool.map(work, range(6))) == [b"%d" % number for number in range(6)]
    assert (base.fs.readdir(), base.fs.readdir("shared")) == (["shared"], list("012345"))


def test_close_cancels_a_running_command(disk_backend, open_box):
    box = open_box(disk_backend)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(box.exec, "touch started; sleep 100")
        wait_until(lambda: box.fs.exists("started"))
        box.close()
        assert isinstance(running.exception(), snapcache.CommandCancelledError)


def test_ctrl_c_ends_the_command_and_leaves_the_sandbox_usable(open_box):
    box = open_box("native")

    def interrupt():
        wait_until(lambda: box.fs.exists("pid"))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            box.exec("echo $$ > new; mv new pid; exec sleep 100")
    finally:
        signal.signal(signal.SIGINT, handler)
    wait_until(lambda: not is_running(int(box.fs.read("pid"))))
    assert box.exec("true").exit_code == 0


def test_a_signal_handler_may_close_the_sandbox(open_box):
    box = open_box("native")
    handler = signal.signal(signal.SIGUSR1, lambda *_: box.close())
    try:
        with pytest.raises(snapcache.CommandCancelledError):
            box.exec(f"kill -USR1 {os.getpid()}; sleep 100")
    finally:
        signal.signal(signal.SIGUSR1, handler)


def test_a_killed_caller_leaves_no_process_and_loses_no_named_write(backend, world, open_box):
    code = f"""
        import os, snapcache, time
        unnamed = snapcache.open_sandbox(".", backend={backend!r})
        unnamed.fs.write("passing", "")
        box = snapcache.open_sandbox(".", backend={backend!r}, name="kept")
        box.fs.write("note", "written")
        pid = os.getpid()
        if box.traits.native_commands:
            pid = int(box.exec("setsid sleep 100 > /dev/null 2>&1 & echo $!").stdout)
        print(pid, flush=True)
        time.sleep(100)
    """
    with world.start(*python(code)) as caller:
        pid = int(caller.stdout.readline())
        assert is_running(pid)
        caller.kill()
    wait_until(lambda: not is_running(pid))
    with snapcache.attach_sandbox("kept") as box:
        assert box.fs.read("note") == b"written"
    assert snapcache.list_sandboxes() == ["kept"]

    def is_cleared():
        open_box(backend).close()
        world.snapcache("gc", check=True)
        homes = world.cache.glob("data/*/*/.*")
        return not list(homes) and not list(world.cache.rglob("passing"))

    wait_until(is_cleared)


def test_a_killed_helper_gives_an_error_and_no_hang(disk_backend, open_box):
    box = open_box(disk_backend)
    # The command's parent is its supervisor, whose grandparent is the helper.
    pid = int(box.exec(f"{PARENT_OF}; parent $(parent $PPID)").stdout)
    assert "snapcache.sandbox" in Path(f"/proc/{pid}/cmdline").read_text()
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(snapcache.SnapcacheError, match="died"):
        box.exec("true")


def test_a_forgotten_sandbox_is_closed_when_the_program_ends(world):
    code = "import snapcache; snapcache.open_sandbox(backend='copy').fs.write('passing', '')"
    assert world.call(*python(code), check=True).stderr == b""
    assert list(world.cache.rglob("passing")) == []


def test_a_child_that_the_caller_forks_does_not_end_its_sandbox(world):
    code = """
        import os, snapcache, sys
        box = snapcache.open_sandbox(backend="copy")
        box.fs.write("file", "kept")
        if os.fork() == 0:
            sys.exit()
        os.wait()
        print(box.exec("cat file").stdout.decode())
    """
    assert world.call(*python(code), check=True).stdout == b"kept\n"


def test_the_helper_is_deaf_to_the_workspace_and_to_python_variables(world, open_box, monkeypatch):
    world.write({"socket.py": "raise SystemExit(1)", "json.py": "raise SystemExit(1)"})
    monkeypatch.chdir(world.work)
    monkeypatch.setenv("PYTHONPATH", str(world.work))
    expected = os.fsencode(world.work) + b"\n"
    assert open_box("native").exec("echo $PYTHONPATH").stdout == expected
    assert snapcache.run("echo $PYTHONPATH").stdout == expected


def test_a_host_without_namespaces_gives_a_typed_error_and_keeps_no_name(world):
    code = """
        import snapcache
        try:
            snapcache.open_sandbox(".", backend="overlay", name="a")
        except snapcache.UnavailableError:
            print(snapcache.list_sandboxes())
    """
    assert world.call(*denying("namespaces"), *python(code), check=True).stdout == b"[]\n"


def test_a_command_inherits_only_its_three_streams(disk_backend, open_box):
    plain = subprocess.run(["ls", "/proc/self/fd"], capture_output=True, check=True).stdout
    assert open_box(disk_backend).exec(["ls", "/proc/self/fd"]).stdout == plain
