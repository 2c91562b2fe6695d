"""The ssh backend, with the system's client and a real server."""

import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import snapcache
from snapcache.process.descendants import descendants
from support.counting_proxy import CountingProxy
from support.far_sides import children, has_ended, new_marker, sleepers, start_caller
from support.sshd import FAR_PATH, TEMPORARY, Sshd
from support.world import REPOSITORY, wait_until


@pytest.fixture(scope="module")
def sshd():
    with closing(Sshd()) as server:
        yield server


@pytest.fixture
def far(sshd, monkeypatch):
    """This test's own folder on the far side. The options come from their variables."""
    folder = TEMPORARY / f"far-{os.urandom(4).hex()}"
    for name, value in sshd.options(folder=folder).items():
        monkeypatch.setenv(f"SNAPCACHE_SSH_{name.upper()}", str(value))
    return sshd.near(folder)


@pytest.fixture
def proxy(sshd, far, monkeypatch):
    with CountingProxy(sshd.port) as made:
        monkeypatch.setenv("SNAPCACHE_SSH_PORT", str(made.port))
        yield made


def homes(far):
    return list(far.glob("sandboxes/*"))


def fill(folder, files, size):
    chance = random.Random(0)
    for number in range(files):
        (path := folder / f"part{number % 20}/{number}").parent.mkdir(exist_ok=True)
        path.write_bytes(chance.randbytes(size))


def plainly(line, world):
    return subprocess.check_output(line, shell=True, cwd=world.work, env={"PATH": FAR_PATH})


def assert_nothing_is_left(sshd, far):
    wait_until(lambda: not descendants(sshd.process.pid))
    assert (homes(far), children(os.getpid(), "faraway")) == ([], [])


@pytest.mark.slow
def test_it_passes_the_suite(sshd, far):
    assert snapcache.check_conformance("ssh", REPOSITORY / "artifacts") == {}
    assert_nothing_is_left(sshd, far)


def test_only_what_changed_crosses_the_network(world, proxy, open_box):
    fill(world.work, 400, 10_000)
    box = None

    def reopen(**options):
        nonlocal box
        box = open_box("ssh", **options)

    first, _ = proxy.traffic_of(reopen)
    (world.work / "part3/3").write_text("edited")
    assert proxy.traffic_of(lambda: reopen(name="second"))[0] < 0.02 * first
    assert box.exec("cat part3/3; mv part4 moved; head -c 3000000 /dev/urandom > new").stdout == (
        b"edited"
    )
    assert 3_000_000 < proxy.traffic_of(box.changes)[1] < 3_050_000
    mark = box.checkpoint()
    expected = box.exec("cksum new moved/*; rm -r new moved").stdout
    assert sum(proxy.traffic_of(lambda: box.restore(mark))) < 0.005 * first
    assert sum(proxy.traffic_of(lambda: box.fork().close())) < 0.02 * first
    box.close()
    with snapcache.attach_sandbox("second") as woken:
        assert sum(proxy.traffic_of(woken.changes)) < 0.02 * first
        assert woken.exec("cksum new moved/*").stdout == expected


def test_a_damaged_cache_is_mended_and_an_unused_one_is_evicted(world, open_box, far):
    fill(world.work, 40, 100)
    open_box("ssh").close()
    objects = sorted(far.glob("objects/*/*"))
    for path in objects[::2]:
        path.write_bytes(path.read_bytes()[:-3])
    (unused := objects[0].with_name(objects[0].name[:3] + "0" * 62)).touch()
    for path in (*objects, unused, far / "lock"):
        os.utime(path, (0, 0))
    with open_box("ssh") as box:
        line = "cat part*/* | cksum"
        assert box.exec(line).stdout == plainly(line, world)
    assert sorted(far.glob("objects/*/*")) == objects


def test_the_clean_up_spares_what_else_the_folder_holds(open_box, far):
    theirs = [far / path for path in ("objects/ab/cdef", "objects/model", "sandboxes/mine/lock")]
    for path in (*theirs, far / "lock"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (0, 0))
    open_box("ssh").close()
    assert [path for path in theirs if not path.exists()] == []


def test_a_cache_that_was_deleted_comes_back_private(open_box, far):
    box = open_box("ssh")
    shutil.rmtree(far / "objects")
    box.fs.write(".env", "secret")
    box.checkpoint()
    assert (far / "objects").stat().st_mode & 0o077 == 0


def test_a_root_that_has_gone_is_not_applied_as_deletions(world, open_box, far):
    (world.work / "file").write_text("mine")
    box = open_box("ssh")
    mark = box.checkpoint()
    box.exec("cd ..; mv files moved")
    with pytest.raises(snapcache.SnapcacheError, match="root folder is gone"):
        box.apply()
    assert (world.work / "file").read_text() == "mine"
    (homes(far)[0] / "files").symlink_to("moved")
    box.restore(mark)
    assert (box.fs.read("file"), box.changes()) == (b"mine", [])


def test_a_sandbox_that_is_half_removed_can_only_be_removed(world, open_box, far):
    (world.work / "file").write_text("mine")
    open_box("ssh", name="half").close()
    # What a removal leaves if it fails, or if the host goes down.
    for path in ("keep", "files/file"):
        (homes(far)[0] / path).unlink()
    with pytest.raises(snapcache.SnapcacheError, match="gone from faraway; remove it"):
        snapcache.attach_sandbox("half").close()
    snapcache.remove_sandbox("half")
    assert (homes(far), snapcache.list_sandboxes()) == ([], [])


def test_a_checkpoint_sees_writes_through_a_mapping(open_box, far):
    box = open_box("ssh")
    box.fs.write("file", "0")
    # Only the first write to a page changes the file's times.
    program = (
        "import mmap; file = open('file', 'r+b'); pages = mmap.mmap(file.fileno(), 1)\n"
        "pages[:] = b'1'; print(); input(); pages[:] = b'2'"
    )
    process = box.spawn(["python3", "-uc", program])
    next(iter(process.stdout))
    for _ in range(2):
        box.checkpoint()
    process.stdin.write(b"\n")
    assert process.wait() == 0
    mark = box.checkpoint()
    box.exec("rm file")
    box.restore(mark)
    assert box.fs.read("file") == b"2"


def test_a_forked_child_is_refused_and_does_not_hang(world, far):
    program = """
import os, signal, snapcache
with snapcache.open_sandbox(backend="ssh") as box:
    if not os.fork():
        signal.alarm(20)
        try:
            box.exec("true")
        except snapcache.SnapcacheError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
    box.exec("true")
"""
    assert b"process that opened it" in subprocess.check_output([sys.executable, "-c", program])


def test_odd_names_and_words_stay_text_and_no_variable_goes_along(world, sshd, far, monkeypatch):
    odd = 'it\'s "$(touch run)" `touch run`; é'
    names = [odd, "-rf", "line\nbreak", os.fsdecode(b"\xff\xfe")]
    for name in names:
        (world.work / name).write_text("text")
    (world.work / "link").symlink_to(names[-1])
    sshd.near(python := TEMPORARY / f"python {odd}").symlink_to("/usr/bin/python3")
    for name in ("LC_PAPER", "LANG", "API_TOKEN"):
        monkeypatch.setenv(name, "from-the-caller")
    options = {"folder": f"~/{far.name}/{odd}", "python": python}
    with snapcache.open_sandbox(world.work, backend="ssh", options=options) as box:
        assert box.root.startswith(f"{TEMPORARY}/{far.name}/{odd}/")
        assert (set(box.fs.readdir()), box.changes()) == ({*names, "link"}, [])
        assert box.exec(["cat", "--", *names, "link"]).stdout == b"text" * 5
        shown = box.exec(["env"], env={"ASKED": odd}).stdout.decode()
        assert f"ASKED={odd}\n" in shown and "from-the-caller" not in shown
        assert "LC_CTYPE" not in shown
        box.exec(["mv", names[-1], f"{names[-1]}2"])
        box.apply()
    assert (world.work / f"{names[-1]}2").read_text() == "text"
    assert not list(sshd.disk.rglob("run"))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"host": ""}, "SNAPCACHE_SSH_HOST"),
        ({"host": "-V"}, "HOST or USER@HOST"),
        ({"host": "faraway; true"}, "HOST or USER@HOST"),
        ({"host": "me:hunter2@faraway"}, "HOST or USER@HOST$"),
        ({"port": "22 "}, "from 1 to 65535"),
        ({"port": 2.5}, "whole number"),
        ({"identity": "missing"}, "file that exists"),
        ({"identity": "-----BEGIN KEY-----\nsecret"}, "one line of at most 1024 characters$"),
        ({"folder": ""}, "path on the far side"),
        ({"password": "x"}, "choose from host"),
    ],
)
def test_a_bad_option_is_refused(open_box, far, options, complaint):
    with pytest.raises(snapcache.UsageError, match=complaint):
        open_box("ssh", options=options)


def test_each_failure_to_create_names_its_cause_and_leaves_nothing(
    world, sshd, far, proxy, open_box, monkeypatch
):
    def fails(complaint, **options):
        with pytest.raises(snapcache.SnapcacheError, match=complaint):
            open_box("ssh", name="doomed", options=options)
        assert_nothing_is_left(sshd, far)
        assert snapcache.list_sandboxes() == []

    fill(world.work, 20, 100_000)
    stranger = world.work.parent / "config"
    stranger.write_text((sshd.folder / "config").read_text().replace("/key\n", "/host_key\n"))
    fails("Permission denied.*logs in without a question", config=stranger)
    stranger.write_text("Nonsense yes\n")
    fails("ssh refuses its settings.*nonsense", config=stranger)
    fails("not found.*the option `python`", python="no-python")
    fails("Not a directory.*the option `folder`", folder="/dev/null/far")
    # In the handshake, in the agent's code, and in the files.
    for size in (100, 10_000, 1_000_000):
        proxy.limit = proxy.sent + size
        fails("faraway (can't be reached|was lost)")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nowhere")
        fails("install OpenSSH's client")
    proxy.limit = None
    assert len(open_box("ssh", name="doomed").fs.readdir()) == 20


def test_a_named_sandbox_outlives_a_lost_connection(open_box, sshd, far, proxy):
    marker, box = new_marker(), open_box("ssh", name="lasting")
    box.exec(f"echo mine > file; sleep {marker} > /dev/null 2>&1 &")
    process = box.spawn("cat")
    proxy.is_silent, proxy.limit = True, proxy.sent
    for use in (lambda: box.exec("true"), process.wait, box.changes, box.fs.readdir):
        with pytest.raises(snapcache.SnapcacheError, match=r"was lost.*attach it again"):
            use()
    box.close()
    for use in (snapcache.attach_sandbox, snapcache.remove_sandbox):
        with pytest.raises(snapcache.SnapcacheError, match="can't be reached"):
            use("lasting")
    # The first agent has heard nothing, and still holds the sandbox.
    assert sleepers(marker)
    proxy.is_silent, proxy.limit = False, None
    with snapcache.attach_sandbox("lasting") as woken:
        assert (woken.fs.read("file"), sleepers(marker)) == (b"mine\n", [])
    snapcache.remove_sandbox("lasting")
    assert homes(far) == []


def test_a_sandbox_whose_files_are_gone_can_be_removed(open_box, far):
    open_box("ssh", name="gone").close()
    shutil.rmtree(far)
    with pytest.raises(snapcache.SnapcacheError, match="gone from faraway; remove it"):
        snapcache.attach_sandbox("gone")
    snapcache.remove_sandbox("gone")
    assert snapcache.list_sandboxes() == []


def test_killing_the_caller_ends_everything_and_keeps_only_the_named(sshd, far):
    marker = new_marker()
    with start_caller("ssh", marker) as caller:
        wait_until(lambda: len(sleepers(marker)) == 2)
        clients = children(caller.pid, "faraway")
        caller.kill()
        wait_until(lambda: not descendants(sshd.process.pid))
        wait_until(lambda: all(map(has_ended, clients)))
        assert (len(clients), sleepers(marker), len(homes(far))) == (2, [], 1)
    with snapcache.attach_sandbox("kept") as woken:
        assert woken.fs.read("file") == b"mine\n"


def test_a_killed_agent_takes_its_commands_along_and_its_files_are_swept(open_box, sshd, far):
    marker, box = new_marker(), open_box("ssh")
    box.exec(f"setsid sleep {marker} > /dev/null 2>&1 &")
    wait_until(lambda: sleepers(marker))
    with pytest.raises(snapcache.SnapcacheError, match="was killed; try again"):
        box.exec("kill -KILL $PPID")
    assert box.exec("echo again").stdout == b"again\n"
    os.kill(int((homes(far)[0] / "lock").read_text().split()[0]), signal.SIGKILL)
    wait_until(lambda: not sleepers(marker))
    with pytest.raises(snapcache.SnapcacheError, match="was lost"):
        box.exec("true")
    open_box("ssh").close()
    assert_nothing_is_left(sshd, far)


def test_without_root_modes_hinder_neither_checkpoints_nor_a_private_network(world):
    with closing(Sshd(user="nobody" if os.geteuid() == 0 else None)) as sshd:
        options = {"backend": "ssh", "network": "private", "options": sshd.options()}
        with snapcache.open_sandbox(world.work, **options) as box:
            box.exec("mkdir -p a/b; echo secret > a/b/c; chmod 0 a/b/c a/b; chmod 500 a")
            with pytest.raises(PermissionError):
                box.fs.read("a/b/c")
            mark = box.checkpoint()
            box.exec("chmod -R u+rwx a; echo other > a/b/c; touch a/b/d; chmod 0 a/b a")
            box.restore(mark)
            line = "stat -c %a a a/b; chmod 700 a/b; stat -c %a a/b/*; chmod 400 a/b/c; cat a/b/c"
            assert box.exec(line).stdout.split() == [b"500", b"0", b"0", b"secret"]
            assert box.exec("grep -c : /proc/net/dev").stdout == b"1\n"
            box.exec("chmod 0 a/b a")
        assert homes(sshd.disk / "far") == []


def test_large_files_and_slow_readers(open_box, far):
    data, box = random.Random(3).randbytes(5_000_000), open_box("ssh", network="private")
    box.fs.write("large", data)
    assert box.fs.read("large") == data
    # Its output is unread, and nothing else waits for that.
    stalled = box.spawn("cat large large; touch finished")
    box.spawn(["python3", "-m", "http.server", "8000", "--bind", "127.0.0.1"])
    url, opener = f"http://127.0.0.1:{box.expose(8000)}/large", urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())

    def fetched():
        try:
            with opener.open(url) as response:
                return response.read()
        except OSError:
            return None

    assert wait_until(fetched) == data
    assert not box.fs.exists("finished")
    assert b"".join(stalled.stdout) == data * 2


def test_a_restore_undoes_even_a_removed_root_and_folders_without_end(world, open_box, far):
    box = open_box("ssh")
    box.exec("echo start > sparse; truncate -s 8M sparse")
    line, mark = "cksum *", box.checkpoint()
    expected = box.exec(line).stdout
    box.exec(["python3", "-c", "import os\nfor _ in range(1500): os.mkdir('abc'); os.chdir('abc')"])
    with pytest.raises(snapcache.SnapcacheError, match="deeper than 256"):
        box.checkpoint()
    box.restore(mark)
    assert box.fs.readdir() == ["sparse"]
    box.exec('rm -r "$PWD"')
    box.restore(mark)
    assert box.exec(line).stdout == expected
    assert int(box.exec("du -k sparse").stdout.split()[0]) < 1000


def test_a_write_that_fails_there_is_reported_and_spoils_no_object(world, open_box, sshd, far):
    fill(world.work, 40, 100_000)
    (world.work / "large").write_bytes(random.Random(4).randbytes(2_000_000))
    limited = sshd.near(python := TEMPORARY / "limited-python")
    limited.write_text('#!/bin/sh\nulimit -f 1000\nexec python3 "$@"\n')
    limited.chmod(0o755)
    with pytest.raises(snapcache.SnapcacheError, match=r"can't be written.*File too large"):
        open_box("ssh", options={"python": python})
    assert homes(far) == []
    line = "cksum large part*/* | sort"
    assert open_box("ssh").exec(line).stdout == plainly(line, world)


def test_an_interrupted_call_leaves_the_sandbox_usable(open_box, far):
    marker, box = new_marker(), open_box("ssh")
    main = threading.get_ident()
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(
            lambda: (
                wait_until(lambda: sleepers(marker)) and signal.pthread_kill(main, signal.SIGINT)
            )
        )
        box.exec(["sleep", marker])
    wait_until(lambda: not sleepers(marker))
    assert box.exec("echo usable").stdout == b"usable\n"


@pytest.mark.slow
def test_fifty_sandboxes_from_threads_leave_nothing(world, sshd, far):
    def use(number):
        with snapcache.open_sandbox(world.work, backend="ssh") as box:
            all_are_open.wait(200)
            box.spawn(["sleep", marker])
            box.expose(1)
            box.exec(f"echo {number} > mine")
            return int(box.fs.read("mine")), len(box.changes())

    fill(world.work, 20, 100)
    marker, all_are_open = new_marker(), threading.Barrier(50)
    before = set(os.listdir("/proc/self/fd")), threading.active_count()
    with ThreadPoolExecutor(50) as pool:
        assert list(pool.map(use, range(50))) == [(number, 1) for number in range(50)]
    assert sleepers(marker) == []
    assert_nothing_is_left(sshd, far)
    assert set(os.listdir("/proc/self/fd")) <= before[0]
    wait_until(lambda: threading.active_count() <= before[1])
