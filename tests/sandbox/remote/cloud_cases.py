"""Each cloud's backend, through its real SDK. `test_clouds.py` runs these without a network."""

import os
import pkgutil
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import closing
from itertools import count

import pytest

import snapcache
from support.clouds import TOKEN, is_cut_off
from support.far_sides import children, has_ended, new_marker, sleepers, start_caller, stored_bytes
from support.servers import without_cloud_settings
from support.sshd import TEMPORARY
from support.world import REPOSITORY, wait_until

if not is_cut_off():
    pytest.exit("these must run where there is nothing but loopback; run test_clouds.py", 1)


@pytest.fixture(scope="module", params=["vercel", "daytona"])
def server(request):
    name = request.param
    with closing(pkgutil.resolve_name(f"support.{name}_cloud:{name.title()}")()) as made:
        made.backend = name
        yield made


@pytest.fixture
def cloud(server, monkeypatch):
    theirs = os.environ.keys() - without_cloud_settings(os.environ).keys() - {"SNAPCACHE_DIR"}
    for name in theirs | set(filter(re.compile("VERCEL_|DAYTONA_").match, os.environ)):
        monkeypatch.delenv(name)
    for name, value in server.variables().items():
        monkeypatch.setenv(name, value)
    server.requests.clear()
    yield server
    server.lag, server.fault = 0, lambda route: None
    for machine in server.existing():
        machine.delete()
    assert server.mistakes == []


def refusing_the(number, fault):
    """That request, and each later one if it is a part of the stream."""
    numbers, spoilt = count(), set()

    def decide(route):
        if next(numbers) == number:
            spoilt.add(route)
            return fault
        return fault if route in spoilt & {"write", "output"} else None

    return decide


def test_it_passes_the_suite(cloud):
    assert snapcache.check_conformance(cloud.backend, REPOSITORY / "artifacts") == {}
    assert cloud.existing() == []


def test_a_named_one_stops_when_closed_and_is_removed_without_waking(world, open_box, cloud):
    cloud.lag = 0.2
    with open_box(cloud.backend, name="lasting") as box:
        assert TOKEN.encode() not in box.exec("echo mine > file; env").stdout
    (machine,) = cloud.existing()
    assert not machine.is_on
    assert TOKEN.encode() not in stored_bytes(world.cache) + stored_bytes(machine.disk)
    with snapcache.attach_sandbox("lasting") as woken:
        assert woken.fs.read("file") == b"mine\n"
    cloud.fault = lambda route: 403 if route == "delete" else None
    with pytest.raises(snapcache.SnapcacheError, match=r"still on.*remove it again"):
        snapcache.remove_sandbox("lasting")
    cloud.fault = lambda route: None
    snapcache.remove_sandbox("lasting")
    assert (cloud.existing(), machine.boots, snapcache.list_sandboxes()) == ([], 2, [])


def test_one_that_the_cloud_has_lost_can_be_removed(open_box, cloud):
    open_box(cloud.backend, name="lost").close()
    cloud.existing()[0].delete()
    with pytest.raises(snapcache.SnapcacheError, match=r"does not know this sandbox.*remove it"):
        snapcache.attach_sandbox("lost")
    snapcache.remove_sandbox("lost")


def test_a_failure_at_any_request_of_creating_or_waking_leaves_nothing_running(
    world, open_box, cloud
):
    def failures(act, check):
        for number in count():
            cloud.requests.clear()
            cloud.fault = refusing_the(number, 403)
            try:
                box = act()
            except snapcache.SnapcacheError as error:
                assert "a fault of the stand-in" in str(error)
                check()
            else:
                cloud.fault, refused = lambda route: None, cloud.requests[number : number + 1]
                # An SDK may still be asking for the output of the attempt before.
                assert refused in ([], ["output"]), cloud.requests
                assert number >= 3 and box.fs.read("file") == b"mine"
                box.close()
                break

    def nothing_exists():
        assert (cloud.existing(), snapcache.list_sandboxes()) == ([], [])

    def it_is_stopped():
        assert (len(cloud.existing()), cloud.running()) == (1, [])

    (world.work / "file").write_text("mine")
    cloud.fault = lambda route: "lost" if route == "create" else None
    with pytest.raises(snapcache.SnapcacheError, match="did not start"):
        open_box(cloud.backend)
    nothing_exists()
    failures(lambda: open_box(cloud.backend, name="doomed"), nothing_exists)
    failures(lambda: snapcache.attach_sandbox("doomed"), it_is_stopped)


def test_lost_answers_and_cut_streams_change_no_byte(open_box, cloud):
    def decide(route):
        if route == "write" and next(writes) % 5 == 0:
            return "lost"
        return None

    box, writes, data = open_box(cloud.backend), count(), random.Random(0).randbytes(1_500_000)
    cloud.fault = decide
    process = box.spawn("cat; echo end >&2", stdin=data)
    pieces = iter(process.stdout)
    first = next(pieces)
    cloud.cut_streams()
    wait_until(lambda: cloud.requests.count("output") == 2)
    assert (first + b"".join(pieces), b"".join(process.stderr)) == (data, b"end\n")


def test_killing_the_caller_stops_the_named_and_destroys_the_other(cloud):
    marker = new_marker()
    with start_caller(cloud.backend, marker) as caller:
        (relay,) = children(caller.pid, "clouds.relay")
        caller.kill()
        caller.communicate()
        # At once, while the caller's relay may still be stopping it.
        with snapcache.attach_sandbox("kept") as woken:
            wait_until(lambda: has_ended(relay))
            assert (len(cloud.existing()), sleepers(marker)) == (1, [])
            assert woken.fs.read("file") == b"mine\n"


def test_its_time_is_extended_until_the_relay_is_killed_too(cloud, monkeypatch):
    monkeypatch.setenv(f"SNAPCACHE_{cloud.backend.upper()}_STOP_AFTER", "4")
    with start_caller(cloud.backend, new_marker()) as caller:
        deadlines = {machine: machine.deadline for machine in cloud.running()}
        wait_until(lambda: all(machine.deadline > was + 0.9 for machine, was in deadlines.items()))
        os.kill(*children(caller.pid, "clouds.relay"), signal.SIGKILL)
        caller.kill()
        assert len(cloud.running()) == 2
        assert all(machine.deadline < time.monotonic() + 4 for machine in deadlines)
        wait_until(lambda: not cloud.running())
    with snapcache.attach_sandbox("kept") as woken:
        assert woken.fs.read("file") == b"mine\n"


def test_a_machine_that_stops_under_it_is_reported_and_can_be_woken(open_box, cloud):
    box = open_box(cloud.backend, name="stopped")
    box.fs.write("file", "mine")
    process = box.spawn("cat")
    with cloud.lock:
        cloud.running()[0].stop()
    with pytest.raises(snapcache.SnapcacheError, match=r"was lost.*attach it again"):
        process.wait()
    box.close()
    assert cloud.running() == []
    with snapcache.attach_sandbox("stopped") as woken:
        assert woken.fs.read("file") == b"mine"


def test_a_connection_that_is_given_up_frees_the_machine_without_a_close(
    open_box, cloud, monkeypatch
):
    box = open_box(cloud.backend)
    # Shorter than the agent's heartbeat. It counts from the next answer, which may be cut off.
    monkeypatch.setattr("snapcache.sandbox.providers.remote.link._SILENCE_SECONDS", 0.01)
    with pytest.raises(snapcache.SnapcacheError, match="said nothing"):
        box.exec("echo; sleep 600")
    wait_until(lambda: not cloud.existing())


def test_it_works_within_an_event_loop_and_is_closed_at_exit(cloud):
    code = f"""
import asyncio, snapcache
async def main():
    global box
    box = snapcache.open_sandbox(backend="{cloud.backend}")
    print(box.exec("echo ran").stdout.decode(), end="")
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr, cloud.existing()) == ("ran\n", "", [])


def test_bad_settings_name_their_remedy_and_start_nothing(open_box, cloud, monkeypatch):
    def fails(complaint, **options):
        with pytest.raises(snapcache.SnapcacheError, match=complaint) as caught:
            open_box(cloud.backend, options=options)
        assert cloud.existing() == [] and "hunter2" not in str(caught.value)

    fails("from 4 to 86400", stop_after=0)
    fails("no-python.*with Python", python="no-python")
    if cloud.backend == "vercel":
        fails("no user or query", url=cloud.url.replace("//", "//me:hunter2@"))
        monkeypatch.setenv("VERCEL_TOKEN", "hunter2")
        fails("Not authorized.*VERCEL_TOKEN")
    else:
        monkeypatch.setenv("DAYTONA_API_KEY", "hunter2")
        fails("invalid credentials.*DAYTONA_API_KEY")


@pytest.mark.parametrize("server", ["daytona"], indirect=True)
def test_the_quirks_of_the_service_do_not_show(open_box, cloud):
    import daytona

    box = open_box("daytona")
    (machine,) = cloud.running()
    with daytona.Daytona() as client:
        sandbox = client.v2.get(machine.id)
        process = sandbox.process.start(argv=["sh", "-c", "echo >&2; cat"], stdin="open")
        assert next(process.stream_logs(encoding="base64")).frame.channel == "stdout"
        with pytest.raises(daytona.DaytonaBadRequestError):
            process.kill()
        sandbox.fs.mkdir(f"{TEMPORARY}/a/b")
        assert (machine.disk / "a/b").is_dir()
    marker = new_marker()
    assert box.exec("echo >&2").stderr == b"\n"
    with pytest.raises(snapcache.CommandTimeoutError):
        box.exec(["sleep", marker], timeout=0.2)
    assert sleepers(marker) == []
    with pytest.raises(FileNotFoundError):
        box.fs.mkdir("a/b")


def test_a_missing_sdk_names_its_extra(open_box, cloud, tmp_path, monkeypatch):
    (tmp_path / f"{cloud.backend}.py").write_text("raise ImportError('not here')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("VERCEL_NEEDS_A_NEW_RELAY", "1")
    with pytest.raises(
        snapcache.UnavailableError, match=rf"install 'snapcache\[{cloud.backend}\]'"
    ):
        open_box(cloud.backend)


def test_an_address_that_daytona_would_ignore_is_refused():
    from snapcache.sandbox.providers.remote.clouds.daytona_machine import check_endpoint

    own = {"DAYTONA_API_URL": "http://127.0.0.1:1/api"}
    with pytest.raises(snapcache.UsageError, match="set DAYTONA_V2_API_URL"):
        check_endpoint(own)
    check_endpoint(own | {"DAYTONA_V2_API_URL": "http://127.0.0.1:1"})
    check_endpoint({})
