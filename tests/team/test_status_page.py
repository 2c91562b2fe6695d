"""The status page of `serve`."""

import json
import re
import shutil
import tracemalloc
from html import unescape
from pathlib import Path

import pytest

from snapcache.service.status.history import OTHERS, REFUSED, SPANS, Client, History, total
from support.clients import ClosedNetwork
from support.tools import need, npm_packages

TOKENS = {"SNAPCACHE_READ_TOKEN": "reads", "SNAPCACHE_WRITE_TOKEN": "writes"}
MARKUP = """</bdi><img src=x onerror="alert(1)"><script>alert('&amp;')</script>"""
HOUR, DAY, WEEK = SPANS


def section(server, name):
    page = server.request("GET", "/", token="reads").data.decode()
    return re.search(f'<section id="{name}">(.*?)</section>', page, re.S)[1]


def texts(pattern, markup):
    return [unescape(re.sub("<svg.*?</svg>|<.*?>", "", m)) for m in re.findall(pattern, markup)]


def rows(server, tool):
    """Of each client: its name, token, hits, misses, hit rate, bytes sent and received, errors."""
    found = re.findall("<tr>(.*?)</tr>", section(server, tool))[1:]
    return [list(filter(None, texts("<t[hd].*?</t[hd]>", row))) for row in found]


def ask(server, agent, method, path, body=None, token="writes"):
    server.request(method, path, body, token, {"user-agent": agent.encode()})


@pytest.mark.parametrize("storage", ["folder", "bucket"])
def test_each_tool_has_its_figures_and_its_share_of_the_storage(serve, request, storage):
    seaweed = storage == "bucket" and request.getfixturevalue("seaweed")
    words = ("--storage", seaweed.new_url()) if seaweed else ("--max-size=1M",)
    server = serve(*words, **TOKENS, **(seaweed.keys() if seaweed else {}))
    paths = {
        "turbo": "/v8/artifacts/abc",
        "nx": "/v1/cache/abc",
        "ccache": "/ccache/abc",
        "sccache": "/sccache/abc",
        "gradle": "/gradle/abc",
        "bazel": "/ac/" + "a" * 64,
    }
    for tool, path in paths.items():
        ask(server, tool, "GET", path)
        ask(server, tool, "PUT", path, bytes(7168 if tool == "turbo" else 8192))
        for method in ("GET", "GET", "HEAD", "PUT"):
            ask(server, tool, method, path, token="reads")
        ask(server, "stranger", "GET", path, token="wrong")
    for path in ("/sccache/.sccache_check", "/sccache/web/.sccache_check", "/cas/" + "a" * 64):
        ask(server, "no lookup", "GET", path)

    for tool in paths:
        size = 7 if tool == "turbo" else 8
        assert rows(server, tool) == [
            [tool, "read", "2", "0", "100%", f"{2 * size}.0 KiB", "0 B", "0"],
            [tool, "write", "0", "1", "0%", "0 B", f"{size}.0 KiB", "0"],
            ["without a valid token", "0", "0", "none", "0 B", "0 B", "1"],
        ]
    shown = section(server, "storage")
    assert ("48.0 KiB in the bucket" if seaweed else "48.0 KiB of 1.0 MiB used") in shown
    assert texts("<dd>.*?</dd>", shown) == ["8.0 KiB"] * 6
    ask(server, "late", "PUT", "/gradle/more", bytes(8192))
    # A bucket is not listed again so soon.
    assert ("48.0 KiB" if seaweed else "56.0 KiB") in section(server, "storage")


def test_the_hits_and_misses_of_snapcache_are_those_that_it_reports(serve, machine):
    server, outcomes = serve(), []
    # An output so large that a writer reads the indexes of earlier records.
    script = "cat in.txt > out; seq 30000 >> out"
    for text, write in [("a", False), ("a", True), ("a", False), ("b", False), ("b", True)]:
        world = machine(server.url, write=write, files={"in.txt": text})
        outcomes.append(world.run(script).outcome)
    assert outcomes == ["miss", "miss", "hit", "miss", "miss"]
    assert [row[2:4] for row in rows(server, "snapcache")] == [["1", "4"]]


def test_refusals_say_what_to_do(serve):
    server = serve(**TOKENS)
    refused = server.request("GET", "/")
    assert refused.headers["www-authenticate"].startswith("Basic ")
    assert b"the read token as the password" in refused.data
    assert server.request("GET", "/?last=year", token="reads").data.endswith(b"hour, day, week\n")
    assert (
        b"No requests in the last day." in server.request("GET", "/?last=day", token="reads").data
    )


def test_counts_fall_into_slots_and_age_out():
    history, client, start = History(), Client("tool/1", "read"), 1000 * WEEK.seconds
    for minute, counts in [(0, {"misses": 2}), (2, {"hits": 1, "misses": -1}), (59, {"sent": 9})]:
        history.add("tool", client, counts, start + 60 * minute)
    slots = history.during("tool", HOUR, start + 3599)[client]
    assert {n: slot for n, slot in enumerate(slots) if slot} == {
        0: {"misses": 1},
        2: {"hits": 1},
        59: {"sent": 9},
    }
    assert total(history.during("tool", HOUR, start + 3600)[client]) == {"hits": 1, "sent": 9}
    assert history.during("tool", HOUR, start + 7200) == {}
    assert history.during("tool", DAY, start + 7200)[client][-5] == {"hits": 1, "misses": 1}


def test_a_crowd_shares_a_row_until_others_have_been_idle_for_a_week():
    history = History()
    for number in range(100):
        history.add("tool", Client(str(number), "read"), {"hits": 1}, 0)
    history.add("tool", REFUSED, {"errors": 1}, 0)
    found = history.during("tool", WEEK, 0)
    assert len(found) == 22 and total(found[OTHERS]) == {"hits": 80}
    history.add("tool", Client("new", "read"), {"hits": 1}, 7 * 86400)
    assert list(history.during("tool", WEEK, 7 * 86400)) == [Client("new", "read")]


def test_the_history_stops_growing():
    history, sizes = History(), []
    tracemalloc.start()
    try:
        for hour in range(24 * 40):
            for agent in ("steady", f"passing {hour}"):
                history.add("tool", Client(agent, "read"), {"hits": 1}, hour * 3600)
            if hour in (24 * 10, 24 * 39):
                sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] < 1.3 * sizes[0]


@pytest.mark.slow
def test_in_a_browser(serve, cleanup, machine):
    need("chromium")
    modules = npm_packages("playwright-core@1.64.1")
    server = serve(**TOKENS)
    ask(server, MARKUP, "PUT", "/gradle/abc", bytes(1000))
    for key in ("abc", "abc", "abc", "absent"):
        ask(server, "Grädle \u202e" + "w" * 5000, "GET", f"/gradle/{key}", token="reads")
    network = cleanup(ClosedNetwork(server))
    world = machine(files={"browser.js": Path(__file__).with_name("browser.js").read_text()})
    script = f"node browser.js {shutil.which('chromium')} {network.url} reads"
    done = network.run(world, script, env={"NODE_PATH": str(modules), "HOME": str(world.root)})
    assert done.returncode == 0, done.said
    seen = json.loads(done.said)

    assert seen["chosen"] == "Last week"
    assert [list(filter(None, row)) for row in seen["rows"][::-1]] == [
        ["Grädle \\u202e" + "w" * 69 + "…", "read", "3", "1", "75%", "2.9 KiB", "0 B", "0"],
        [MARKUP, "write", "0", "0", "none", "0 B", "1000 B", "0"],
    ]
    assert not {"img", "script"} & set(seen["elements"])
    assert set(seen["requests"]) == {f"{network.url}/", f"{network.url}/?last=week"}
    assert seen["complaints"] == []
    # Four colours show that the style sheet passed the content security policy.
    assert len({bar["colour"] for bar in seen["bars"] if bar["height"] > 10}) == 4
    assert seen["width"] == 375
