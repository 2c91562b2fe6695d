"""Setups, cached commands and private networks, which sandboxes share with the command line."""

import socket
from pathlib import Path

import pytest

import snapcache
from support.hosts import denying
from support.world import need_overlay

SETUP = "mkdir node_modules; cat lock > node_modules/dep; od -N8 /dev/urandom > node_modules/id"
CONNECT = "perl -MIO::Socket -e 'exit !IO::Socket::INET->new(\"127.0.0.1:{}\")'"


@pytest.fixture(params=["overlay", "copy"])
def fork_backend(request):
    need_overlay()
    return request.param


def test_a_setup_is_the_one_that_fork_has_cached(world, open_box, fork_backend, monkeypatch):
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    world.write({"lock": "1", "source": "a"})
    flags = ("--backend", fork_backend, "--setup", SETUP)
    made = world.snapcache("fork", *flags, "--", "cat", "node_modules/id", check=True).stdout
    for frozen in (False, True):
        world.write({"source": str(frozen)})
        assert open_box(fork_backend, setup=SETUP, frozen=frozen).fs.read("node_modules/id") == made
    world.write({"lock": "2"})
    box = open_box(fork_backend, setup=SETUP)
    with snapcache.open_sandbox(snapshot=box.snapshot(), backend="memory") as saved:
        assert (saved.fs.read("node_modules/dep"), saved.fs.read("source")) == (b"2", b"True")


def test_a_command_hits_in_another_sandbox_with_its_subtasks(world, open_box, disk_backend):
    world.write({"a.c": "int main() { return 3; }", "b.c": "int b;"})
    build = "cc -c a.c; cc -c b.c; cc a.o b.o; cat"
    with open_box(disk_backend) as box:
        assert box.exec(build, stdin="in", cache=True).outcome == "miss"
        box.exec("rm a.o b.o a.out")
    box = open_box(disk_backend)
    result = box.exec(build, stdin="in", cache=True)
    assert (result.outcome, result.stdout, box.exec("./a.out").exit_code) == ("hit", b"in", 3)
    box.exec("rm a.o b.o a.out; echo 'int b = 1;' > b.c")
    result = box.exec(build, stdin="in", cache=True)
    assert (result.outcome, "b.c" in result.reason) == ("miss", True)
    assert "1 of 3 subtasks replayed" in result.reason


def test_a_cached_command_fails_and_is_stopped_as_any_other(open_box, disk_backend):
    box = open_box(disk_backend)
    commands = ("exit 3", "kill -TERM $$", ["missing"])
    assert [box.exec(each, cache=True).exit_code for each in commands] == [3, -15, 127]
    with pytest.raises(snapcache.CommandTimeoutError):
        box.exec("sleep 60", cache=True, timeout=0.5)
    assert box.spawn("echo spawned", cache=True).stdout.read() == b"spawned\n"


def test_caching_leaves_the_cache_read_only_to_commands(world, open_box):
    need_overlay()
    box = open_box("overlay")
    assert box.exec(["touch", world.cache / "cache/stray"], cache=True).exit_code == 1


def test_fork_gives_the_command_but_not_the_setup_a_private_network(world, fork_backend):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = CONNECT.format(server.getsockname()[1])

        def reaches(*flags):
            words = ("fork", "--backend", fork_backend, "--setup", connect, *flags)
            script = f"{connect} && echo yes || echo no"
            return world.snapcache(*words, "--", "sh", "-c", script, check=True).stdout == b"yes\n"

        private = ("--network", "private")
        assert [reaches(), reaches(*private), reaches(*private, "--cache")] == [True, False, False]
        assert [reaches("--name", "a", *private), reaches("--name", "a")] == [False, False]
        with snapcache.attach_sandbox("a") as box:
            assert box.exec(connect).exit_code == 1
    interfaces = world.snapcache("fork", *private, "--", "tail", "-n+3", "/proc/net/dev").stdout
    assert b"lo:" in interfaces and b"eth" not in interfaces


def test_a_private_network_needs_no_root(unprivileged_world):
    need_overlay()
    code = """if True:
        import os, snapcache
        for backend in ("native", "overlay", "copy"):
            with snapcache.open_sandbox(".", backend=backend, network="private") as box:
                seen = box.exec("readlink /proc/self/ns/net; id -u", cache=True).stdout.decode()
                print(os.readlink("/proc/self/ns/net") not in seen, f"\\n{os.getuid()}" in seen)
                print(*(box.exec("echo a > b", cache=True).outcome for _ in range(3)))
    """
    python = Path(unprivileged_world.program).with_name("python")
    lines = unprivileged_world.call(python, "-c", code, check=True).stdout.decode().splitlines()
    assert lines[::2] == ["True True"] * 3
    assert [line.split()[-1] for line in lines[1::2]] == ["hit"] * 3


def test_a_host_without_namespaces_never_gives_a_shared_network_instead(world):
    flags = ("fork", "--network", "private", "--", "touch", world.root / "ran")
    result = world.call(*denying("namespaces"), world.program, *flags)
    assert b"a private network can't be made here" in result.stderr
    assert (result.returncode, (world.root / "ran").exists()) == (125, False)
