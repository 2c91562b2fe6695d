"""Whatever a remote does, the build goes on, with its own result and one warning."""

import os
import signal
import socket
from pathlib import Path

import pytest

from support.servers import LOOPBACK, stored
from support.stores import noise
from support.world import wait_until

SCRIPT = "cp data.bin copy.bin; cat in.txt"
FILES = {"in.txt": "one\n", "data.bin": noise(300_000)}
HIDE_THE_EXTRA = """import sys
sys.modules.update(dict.fromkeys(["obstore", "starlette", "uvicorn", "prometheus_client"]))
"""
HASTY = {"SNAPCACHE_REMOTE_TIMEOUT": "0.5s"}


def warning_of(world, *flags, **options):
    """Runs the script, which must really run, and leave what it should."""
    result = world.reported("run", *flags, "--", "sh", "-c", SCRIPT, **options)
    assert (result.returncode, result.outcome, result.stdout) == (0, "miss", b"one\n")
    assert (world.work / "copy.bin").read_bytes() == FILES["data.bin"]
    assert result.stderr.count(b"warning") == 1
    return result.report["warning"]


@pytest.mark.parametrize(("fault", "words"), [("hang", "silent"), (502, "answered 502")])
def test_a_dead_server_is_asked_once(machine, proxy, fault, words):
    proxy.fault = lambda *_: fault
    ci = machine(proxy.url, write=True, files=FILES, **(HASTY if fault == "hang" else {}))
    assert words in warning_of(ci)
    proxy.requests.clear()
    later = ci.run("echo another")
    assert (later.outcome, later.report["warning"], proxy.requests) == ("miss", None, [])

    proxy.fault = lambda *_: None
    ci.env["SNAPCACHE_REMOTE_TIMEOUT"] = "60"
    assert len(ci.json("push")["records"]) == 2
    proxy.requests.clear()
    ci.run("echo a third")
    assert proxy.requests


def test_a_python_without_ssl_still_builds(machine, proxy, tmp_path):
    (tmp_path / "ssl.py").write_text("raise ImportError('no _ssl')")
    result = machine(proxy.url, PYTHONPATH=str(tmp_path)).run("echo built", check=True)
    assert result.stdout == b"built\n"
    assert "_ssl" in result.report["warning"]


def test_a_closed_port(machine):
    with socket.socket() as unlistening:
        unlistening.bind((LOOPBACK, 0))
        url = f"http://{LOOPBACK}:{unlistening.getsockname()[1]}"
        assert "connection refused" in warning_of(machine(url, files=FILES))


@pytest.mark.parametrize(
    ("fault", "words"), [("cut", "connection was cut"), ("trickle", "too slow"), ("hang", "silent")]
)
def test_a_download_that_fails_halfway(machine, proxy, fault, words):
    machine(proxy.url, write=True, files=FILES).run(SCRIPT)
    proxy.fault = lambda _, path: fault if "/packs/" in path else None
    assert words in warning_of(machine(proxy.url, files=FILES, **({} if fault == "cut" else HASTY)))


def test_a_hung_upload_leaves_no_record_and_spares_reading(machine, proxy):
    machine(proxy.url, write=True).run("echo earlier")
    proxy.fault = lambda method, _: "hang" if method == "PUT" else None
    ci = machine(proxy.url, write=True, files=FILES)
    # --refresh fetches nothing, so on a slow machine the short limit can't strike a read.
    assert "uploading nothing" in warning_of(ci, "--refresh", env=HASTY)
    assert ci.run("echo earlier").outcome == "hit"
    assert machine(proxy.url, files=FILES).run(SCRIPT).report["warning"] is None


def test_ctrl_c_ends_the_wait_and_leaves_no_process(machine, proxy):
    proxy.fault = lambda *_: "hang"
    laptop = machine(proxy.url)
    with laptop.start(laptop.program, "run", "--", "touch", "ran") as process:
        wait_until(lambda: proxy.requests)
        child = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
    assert not os.path.exists(f"/proc/{int(child)}")
    assert not (laptop.work / "ran").exists()


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("kind", "damage", "words"),
    [
        ("packs", flip, "damaged pack"),
        ("packs", lambda path: os.truncate(path, 1000), "damaged pack"),
        ("packs", lambda path: os.truncate(path, 0), "damaged pack"),
        ("packs", os.unlink, "missing a pack"),
        ("indexes", flip, "damaged index"),
        ("indexes", os.unlink, "missing an index"),
        ("records", flip, "damaged entry"),
        ("records", lambda path: os.truncate(path, 300 << 20), "more than 256 MiB"),
    ],
)
def test_damage_is_named_and_the_next_writer_mends_it(machine, folder, kind, damage, words):
    machine(folder, write=True, files=FILES).run(SCRIPT)
    (victim,) = stored(folder, kind)
    damage(victim)
    assert words in warning_of(machine(folder, write=True, files=FILES))
    hit = machine(folder, files=FILES).run(SCRIPT)
    assert (hit.outcome, hit.report["warning"]) == ("hit", None)


@pytest.mark.parametrize(
    ("damage", "words"),
    [(flip, "damaged"), (os.unlink, "missing"), (lambda path: os.truncate(path, 0), "damaged")],
)
def test_a_bad_pack_behind_serve(machine, serve, folder, damage, words):
    url = serve("--storage", folder).url
    machine(url, write=True, files=FILES).run(SCRIPT)
    damage(*stored(folder, "packs"))
    assert words in warning_of(machine(url, files=FILES))


def test_a_record_under_another_commands_name_is_refused(machine, folder):
    ci = machine(folder, write=True, files=FILES)
    ci.run(SCRIPT)
    (right,) = stored(folder, "records")
    right.unlink()
    ci.run("echo something else")
    (wrong,) = stored(folder, "records")
    wrong.rename(right.with_name(wrong.name))
    assert "does not belong under its name" in warning_of(machine(folder, files=FILES))


def test_strange_files_in_a_remote_are_ignored(machine, folder):
    machine(folder, write=True, files=FILES).run(SCRIPT)
    for path in stored(folder):
        path.with_name(".DS_Store").write_text("junk")
    assert machine(folder, files=FILES).run(SCRIPT).outcome == "hit"


def test_a_missing_folder_is_named(machine, folder):
    assert "no folder that exists" in warning_of(machine(folder / "no", write=True, files=FILES))
    assert not (folder / "no").exists()


def test_a_server_of_another_kind_is_named(machine, serve):
    assert "check its URL" in warning_of(machine(serve().url + "/wiki", files=FILES))


@pytest.mark.parametrize(
    ("token", "words"),
    [("", "the credentials (401)"), ("stale", "the credentials (401)"), ("reads", "write (403)")],
)
def test_a_refused_token_is_named(machine, serve, folder, token, words):
    server = serve("--storage", folder, SNAPCACHE_READ_TOKEN="reads", SNAPCACHE_WRITE_TOKEN="all")
    warning = warning_of(machine(server.url, write=True, files=FILES, SNAPCACHE_REMOTE_TOKEN=token))
    assert words in warning and "SNAPCACHE_REMOTE_TOKEN" in warning
    assert stored(folder) == []


def test_a_pack_over_the_servers_limit_is_named(machine, serve):
    assert "too large" in warning_of(machine(serve("--max-body=64K").url, write=True, files=FILES))


def test_s3_failures_are_named(machine, seaweed):
    def warning(url, keys):
        return warning_of(machine(url, write=True, files=FILES, **keys))

    url, keys = seaweed.new_url(), seaweed.keys()
    assert "no bucket named absent" in warning("s3://absent/cache", keys)
    assert "credentials (SignatureDoesNotMatch)" in warning(
        url, keys | {"AWS_SECRET_ACCESS_KEY": "stale"}
    )
    assert "credentials (InvalidAccessKeyId)" in warning(url, keys | {"AWS_ACCESS_KEY_ID": "gone"})
    assert "write (AccessDenied)" in warning(url, seaweed.keys("reader"))


def test_a_hung_s3_endpoint(machine, proxy):
    proxy.fault = lambda *_: "hang"
    keys = {"AWS_ENDPOINT_URL": proxy.url, "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    assert "silent" in warning_of(machine("s3://builds", files=FILES, **keys, **HASTY))


def test_without_the_extra_a_build_goes_on_and_commands_name_it(machine, folder):
    hidden = machine(files={"sitecustomize.py": HIDE_THE_EXTRA})
    world = machine(folder, files=FILES, PYTHONPATH=str(hidden.work))
    assert "snapcache[team]" in warning_of(world)
    assert world.snapcache("--help").returncode == 0
    for words in (["push"], ["pull"], ["serve", "--listen", f"{LOOPBACK}:0"]):
        result = world.snapcache(*words)
        assert result.returncode == 125 and b"snapcache[team]" in result.stderr


def test_an_unprivileged_reader_of_a_folder_that_it_cannot_write(machine, unprivileged_world):
    shared = machine(files={})
    shared.root.chmod(0o755)
    shared.work.chmod(0o555)
    unprivileged_world.write(FILES)
    env = {"SNAPCACHE_REMOTE": str(shared.work), "SNAPCACHE_REMOTE_WRITE": "1"}
    assert "folder's permissions" in warning_of(unprivileged_world, env=env)
