"""Standard input, other inherited descriptors, the order of output, and the network."""

import os
import socket
import subprocess
import sys
import threading

import pytest


@pytest.mark.parametrize(
    "script",
    [
        "cat",
        "cat /dev/stdin",
        "exec 9<&0 </dev/null; cat /dev/fd/9",
        f"{sys.executable} -c 'import os; os.write(1, os.read(os.dup(0), 9))'",
    ],
)
def test_a_pipe_that_is_read_is_never_stored(world, script):
    for data in (b"one", b"two"):
        result = world.run(script, input=data)
        assert (result.stdout, result.report["reason_code"]) == (data, "read_stream")


def test_asking_whether_input_is_waiting_counts_as_reading(world):
    script = f"{sys.executable} -c 'import select; print(select.select([0], [], [], 0))'"
    assert world.run(script, input=b"").report["reason_code"] == "read_stream"


def test_an_unread_pipe_is_neither_an_input_nor_drained(world):
    run = "snapcache run -- sh -c 'echo inner | cat'"
    result = world.call("sh", "-c", f"{run}; {run}; cat", input=b"kept\n")
    assert result.stdout == b"inner\ninner\nkept\n"
    assert b"snapcache: hit" in result.stderr


def test_a_file_on_stdin_is_an_input_and_its_offset_moves(world):
    script = "{ snapcache run -- sh -c 'read line; echo $line'; echo -; cat; } <list"
    for content, outcome in (("a\nb\n", b"miss"), ("a\nb\n", b"hit"), ("c\nd\n", b"miss")):
        world.write({"list": content})
        result = world.call("sh", "-c", script)
        assert result.stdout.decode() == content.replace("\n", "\n-\n", 1)
        assert outcome in result.stderr


def test_a_write_to_another_descriptor_is_never_stored(world):
    for _ in range(2):
        world.sh("snapcache run -- sh -c 'echo line >&3' 3>>../extra")
    assert (world.root / "extra").read_text() == "line\nline\n"


def test_closed_streams_stay_closed(world):
    script = "sh -c 'ls /proc/$$/fd >fds; true' <&- 2>&-"
    world.sh(script)
    plain = world.read("fds")
    world.sh(f"snapcache run -- {script}")
    assert world.read("fds") == plain


def test_joined_streams_keep_their_order(world):
    script = "for n in $(seq 300); do echo out $n; echo err $n >&2; done"
    plain = world.sh(script, stderr=subprocess.STDOUT).encode()
    for outcome in ("miss", "hit"):
        result = world.run(script, stderr=subprocess.STDOUT)
        assert (result.outcome, result.stdout) == (outcome, plain)
    assert world.run(script).stderr.count(b"err") == 300


def test_a_log_larger_than_memory_allows(world):
    run = "snapcache run -- head -c 600000000 /dev/zero"
    plain = world.sh("head -c 600000000 /dev/zero | cksum")
    for outcome in (b"miss", b"hit"):
        result = world.call("sh", "-c", f"(ulimit -d 300000; {run}) | cksum")
        assert result.stdout.decode() == plain
        assert result.stderr.startswith(b"snapcache: " + outcome)


def test_a_non_blocking_output_loses_nothing(world):
    for _ in range(2):
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        with world.start(world.program, "run", "--", "seq", "200000", stdout=writer):
            os.close(writer)
            with open(reader, "rb") as output:
                assert output.read().count(b"\n") == 200000


def client(family, address):
    code = (
        f"import socket; s = socket.socket({int(family)}); s.connect({address!r}); print(s.recv(9))"
    )
    return f'{sys.executable} -c "{code}"'


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX])
def test_a_server_makes_it_uncacheable_unless_allowed(world, family):
    with socket.socket(family) as server:
        server.bind(("127.0.0.1", 0) if family == socket.AF_INET else str(world.root / "socket"))
        server.listen()

        def answer():
            for reply in (b"one", b"two", b"three"):
                with server.accept()[0] as connection:
                    connection.sendall(reply)

        threading.Thread(target=answer, daemon=True).start()
        script = client(family, server.getsockname())
        for reply in (b"one", b"two"):
            result = world.run(script)
            assert reply in result.stdout
            assert "--allow-network" in result.reason
        assert [world.run(script, "--allow-network").outcome for _ in range(2)] == ["miss", "hit"]


def test_its_own_listener_and_a_missing_socket_do_not_count(world):
    world.write(
        {
            "own.py": "import socket\n"
            "server = socket.create_server(('127.0.0.1', 0))\n"
            "client = socket.create_connection(server.getsockname())\n"
            "server.accept()\n"
            "print(socket.socket(socket.AF_UNIX).connect_ex('daemon.sock'))\n"
        }
    )
    assert [world.run(f"{sys.executable} own.py").outcome for _ in range(2)] == ["miss", "hit"]
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(str(world.work / "daemon.sock"))
        daemon.listen()
        assert world.run(f"{sys.executable} own.py").stdout == b"0\n"


def test_output_that_can_not_be_written_is_a_failure(world):
    result = world.call("sh", "-c", "snapcache run -q -- echo data >/dev/full")
    assert (result.returncode, b"No space" in result.stderr) == (125, True)


def test_a_command_does_not_feed_on_its_own_output(world):
    world.sh("for n in $(seq 20); do seq -f 'hay %g' 5000 >f$n; done")
    result = world.call("sh", "-c", "ulimit -f 100000; snapcache run -- grep -h hay f* out >out")
    assert b"where its own output goes" in result.stderr
    assert 100_000 <= world.read("out").count("\n") <= 200_000


def test_a_write_to_stdin_is_never_stored(world):
    world.write({"f": "0\n"})
    assert b"uncached" in world.call("sh", "-c", "snapcache run -- sh -c 'echo 1 >&0' <>f").stderr
