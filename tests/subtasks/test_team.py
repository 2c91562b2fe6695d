"""Subtasks travel through the team cache in batches."""

import random
from contextlib import closing

import pytest

from support.servers import Proxy, Serve
from support.subtasks import SETTINGS, script
from support.tools import need
from support.world import World

COUNT = 30
LINE = f"for n in $(seq {COUNT}); do ./step $n; done"


@pytest.fixture
def team(world):
    """Two checkouts with caches of their own, and one remote behind a proxy."""
    sources = {str(n + 1): f"{n}x" for n in range(COUNT)}
    with (
        closing(World()) as other,
        closing(Serve()) as server,
        closing(Proxy(server.port)) as proxy,
    ):
        for each in (world, other):
            each.env |= {"SNAPCACHE_REMOTE": proxy.url, "SNAPCACHE_CLEAN_ENV": "1"}
            each.write({"snapcache.toml": SETTINGS, **sources})
            each.sh(script("step", "rev $1 >$1.out"))
        world.env["SNAPCACHE_REMOTE_WRITE"] = "1"
        other.write({"7": "edited"})
        yield world, other, proxy, server


def assert_built(world):
    for n in range(1, COUNT + 1):
        assert world.read(f"{n}.out").strip() == world.read(str(n))[::-1]


def test_another_machine_gets_them_in_a_few_requests(team):
    writer, reader, proxy, _ = team
    writer.run(LINE)
    assert len(proxy.requests) <= 20
    proxy.requests.clear()
    assert reader.run(LINE).report["subtasks"]["hit"] == COUNT - 1
    assert len(proxy.requests) <= 12
    assert_built(reader)


def test_a_second_writer_does_not_ask_the_size_of_the_nearest_index(team):
    first, second, proxy, _ = team
    # An entry of a few bytes is sent without a look at any index.
    for each in (first, second):
        each.write({"1": "0123456789\n" * 10_000})
    first.run(LINE)
    proxy.requests.clear()
    ran = second.run(LINE, env={"SNAPCACHE_REMOTE_WRITE": "1"})
    assert ran.report["subtasks"]["hit"] == COUNT - 1
    assert len(proxy.requests) <= 20
    assert not [path for method, path, *_ in proxy.requests if method == "HEAD" and "index" in path]


def test_a_new_output_is_sent_once_and_sought_in_few_indexes(team):
    writer, _, proxy, _ = team
    for turn in range(8):
        writer.write({"1": random.Random(turn).randbytes(100_000).hex()})
        proxy.requests.clear()
        writer.run(LINE)
    sent = [request for request in proxy.requests if request[0] == "PUT" and "packs/" in request[1]]
    read = [path for method, path, *_ in proxy.requests if method == "GET" and "indexes/" in path]
    assert len(sent) == 2 and len(read) <= 4


def test_a_clean_build_gets_what_many_partial_ones_made(team):
    writer, reader, _, _ = team
    line = f"for n in $(seq {COUNT}); do [ -e $n.out ] || ./step $n; done"
    writer.run(line)
    for name in "12347":
        for each in (writer, reader):
            each.write({name: "edited"})
        writer.sh(f"rm {name}.out")
        writer.run(line)
    assert reader.run(line).report["subtasks"] == {"hit": COUNT, "miss": 0, "uncached": 0}
    assert_built(reader)


def test_ci_gets_a_laptops_objects_but_not_its_scripts(team):
    need("/usr/bin/gcc")
    laptop, runner, _, _ = team
    for each in (laptop, runner):
        del each.env["SNAPCACHE_CLEAN_ENV"]
        each.env.pop("CI", None)
        each.write({"a.c": "int a;"})
        each.sh(script("step", "echo $CI >said"))
    line = "/usr/bin/gcc -c a.c; ./step"
    laptop.run(line)
    ran = runner.run(line, env={"CI": "true"})
    assert ran.report["subtasks"] == {"hit": 1, "miss": 1, "uncached": 0}
    assert runner.read("said") == "true\n"


def test_push_and_pull_move_them_too(team):
    writer, reader, _, _ = team
    writer.run(f"{LINE}; false", env={"SNAPCACHE_REMOTE": None})
    assert len(writer.json("push")["records"]) == COUNT
    assert len(reader.json("pull")["records"]) == COUNT
    assert reader.run(LINE, env={"SNAPCACHE_REMOTE": None}).report["subtasks"]["hit"] == COUNT - 1


def test_a_forgotten_subtask_does_not_come_back(team):
    writer, reader, _, _ = team
    writer.run(LINE)
    reader.run(LINE)
    reader.snapcache("forget", "--", "sh", "-c", LINE, check=True)
    writer.write({"1": "newer"})
    writer.run(LINE)
    assert reader.run(LINE).report["subtasks"]["hit"] == 0


def test_a_subtask_that_holds_a_secret_stays_here(team):
    writer, reader, _, _ = team
    secret = "0123456789abcdef"
    for each in (writer, reader):
        each.write({"3": secret[::-1]})
    result = writer.run(LINE, env={"API_TOKEN": secret})
    assert "3.out holds the value of $API_TOKEN" in result.report["warning"]
    assert reader.run(LINE).report["subtasks"]["hit"] == COUNT - 2


def test_a_secret_is_reported_though_the_batch_after_it_fails(team):
    writer, _, proxy, _ = team
    proxy.fault = lambda method, path: 403 if method == "PUT" else None
    result = writer.run(
        f"{LINE}; echo $API_TOKEN", "--pass-env", "API_TOKEN", env={"API_TOKEN": "0123456789abcdef"}
    )
    assert "$API_TOKEN" in result.report["warning"]
    assert any(method == "PUT" for method, _ in proxy.requests)


@pytest.mark.parametrize("fault", ["cut", 404, 500])
def test_a_broken_batch_breaks_no_build(team, fault):
    writer, reader, proxy, _ = team
    writer.run(LINE)
    proxy.fault = lambda method, path: fault if "/packs/" in path else None
    result = reader.run(LINE, check=True)
    assert result.report["subtasks"]["hit"] == 0
    assert "team cache" in result.report["warning"]
    assert_built(reader)
