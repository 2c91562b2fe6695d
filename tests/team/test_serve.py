"""`snapcache serve`, over HTTP."""

import base64
import hashlib
import http.client
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from support.servers import LOOPBACK, stored
from support.stores import noise
from support.tools import need
from support.world import wait_until

PACK = "/snapcache-v1/packs/" + "a" * 64
PATHS = (PACK, "/v8/artifacts/abc", "/ccache/ab/cdef", "/ac/" + "b" * 64)
PATHS += ("/linux/ac/" + "b" * 64, "/sccache/ab/cdef", "/gradle/ab/cdef")
NX = "/v1/cache/123"
RELEASED = {
    "turbo/dd/b4c240be751420504c8806c3539a0c568f0540d55223cb85ec7d26ab99ef38": (
        "/v8/artifacts/abc?slug=web"
    ),
    "ccache/f3/12ed11b2c5f1f3582aa733a40a3f2782ed071705cda416dac50f54b1da6f55": (
        "/ccache/ac/" + "b" * 64
    ),
    "bazel/5a/a22b8acd36ae3813870bf105fe6ef25cd4434bc337c1ca9092db710c6ae92a": ("/ac/" + "b" * 64),
    "bazel/16/8d4819a7c6cbc5014ab898ed48ccc1cd7542f1547581d47fc25335e4990cef": ("/cas/" + "b" * 64),
}
TOKENS = {"SNAPCACHE_READ_TOKEN": "reads", "SNAPCACHE_WRITE_TOKEN": "old, writes\n"}


@pytest.fixture(params=["folder", "s3"])
def server(request, serve):
    if request.param == "folder":
        return serve("--max-body=20M")
    seaweed = request.getfixturevalue("seaweed")
    return serve("--max-body=20M", "--storage", seaweed.new_url(), **seaweed.keys())


def begun_upload(server, path, size, sent):
    connection = http.client.HTTPConnection(LOOPBACK, server.port, timeout=60)
    connection.putrequest("PUT", path)
    connection.putheader("content-length", size)
    connection.endheaders(sent)
    return connection


def test_each_protocol_stores_and_returns_objects(server):
    for path in PATHS:
        assert [server.request(method, path).status for method in ("GET", "HEAD")] == [404, 404]
        for body in (b"", noise(11 << 20), path.encode()):
            assert server.request("PUT", path, body).status in (201, 202)
            assert server.request("GET", path).data == body
            assert server.request("HEAD", path).headers["content-length"] == str(len(body))
    assert [server.request("GET", path).data.decode() for path in PATHS] == list(PATHS)
    assert [server.request("DELETE", path).status for path in PATHS] == [405, 405, 204] + [405] * 4
    assert server.request("GET", "/ccache/ab/cdef").status == 404

    server.request("PUT", PACK, b"0123456789")
    for span, status, data in [("2-4", 206, b"234"), ("7-", 206, b"789"), ("8-99", 206, b"89")]:
        answer = server.request("GET", PACK, headers={"range": f"bytes={span}"})
        assert (answer.status, answer.data) == (status, data)
    assert server.request("GET", PACK, headers={"range": "bytes=10-20"}).status == 416
    assert server.request("GET", "/healthz").data == b"ok\n"


def test_a_refused_body_leaves_the_earlier_object(server):
    server.request("PUT", PACK, b"earlier")
    assert begun_upload(server, PACK, 1 << 40, b"").getresponse().status == 413
    assert server.request("PUT", PACK, iter([bytes(1 << 20)] * 21)).status == 413
    begun_upload(server, PACK, 1000, b"half").close()
    wait_until(lambda: server.figure('snapcache_requests_total{method="PUT"') == 4)
    assert server.request("GET", PACK).data == b"earlier"

    cas = "/cas/" + hashlib.sha256(b"content").hexdigest()
    assert server.request("PUT", cas, b"content").status == 201
    assert server.request("PUT", cas, b"another").status == 400
    assert server.request("GET", cas).data == b"content"
    assert server.log.read_text().count("\n") == 1


def test_tokens(serve):
    server = serve(**TOKENS)
    for path in PATHS:
        statuses = {
            token: [server.request(method, path, b"x", token).status for method in ("PUT", "GET")]
            for token in ("writes", "old", "reads", "write", "rëads", None)
        }
        stores = statuses["writes"][0]
        assert stores in (201, 202)
        assert list(statuses.values()) == [[stores, 200]] * 2 + [[403, 200]] + [[401, 401]] * 3
    for method, path, statuses in [
        ("DELETE", PATHS[2], [401, 403, 204]),
        ("PUT", NX, [401, 403, 200]),
        ("GET", NX, [401, 200, 200]),
        ("MKCOL", "/sccache/a/", [401, 403, 201]),
        ("PROPFIND", "/sccache/a/", [401, 207, 207]),
        ("OPTIONS", PATHS[1], [401, 200, 200]),
        ("GET", "/", [401, 200, 200]),
    ]:
        answers = [server.request(method, path, token=token) for token in (None, "reads", "writes")]
        assert [answer.status for answer in answers] == statuses, (method, path)
        assert not any(answer.headers["access-control-allow-origin"] for answer in answers)
    assert server.request("GET", "/snapcache-v1/list/5/records").status == 401
    assert json.loads(server.request("PUT", PATHS[1], b"", "reads").data)["code"] == "forbidden"
    for basic, status in [(base64.b64encode(b"anyone:reads").decode(), 200), ("%%é", 401)]:
        headers = {"authorization": f"Basic {basic}"}
        assert server.request("GET", PACK, headers=headers).status == status
    assert server.request("GET", "/healthz").status == 200


def test_nx_keeps_its_first_output_and_hears_only_statuses_that_it_bears(server):
    assert server.request("GET", NX).status == 404
    too_large = begun_upload(server, NX, 1 << 40, b"").getresponse()
    assert (too_large.status, too_large.read()) == (
        403,
        b"a body may hold at most 20,971,520 bytes",
    )
    assert [server.request("PUT", NX, body).status for body in (b"one", b"two")] == [200, 409]
    assert server.request("GET", NX).data == server.request("GET", "/" + NX).data == b"one"


def test_a_broken_storage_is_a_miss_to_tools_that_it_would_stop(serve, folder):
    server = serve("--storage", folder)
    for tool in ("nx", "sccache", "gradle"):
        (folder / "snapcache-v1" / tool).symlink_to(tool)
    paths = (NX, "/sccache/.sccache_check", "/gradle/abc")
    assert [server.request("GET", path).status for path in paths] == [404, 404, 503]
    assert [server.request("PUT", path, b"x").status for path in paths] == [403, 503, 503]
    assert server.log.read_text().count("the storage failed") == 6
    assert server.figure('snapcache_requests_total{method="GET",protocol="nx",status="503"}') == 1


def test_webdav_has_every_folder_and_knows_its_files(server):
    def properties(path):
        answer = server.request("PROPFIND", path, headers={"depth": "0"})
        assert answer.status == 207
        found = ElementTree.fromstring(answer.data)
        href, size = (found.findtext(f".//{{DAV:}}{name}") for name in ("href", "getcontentlength"))
        assert href == path
        return "folder" if found.find(".//{DAV:}collection") is not None else int(size)

    file = "/sccache/a/%3Cb%3E%26"
    assert [properties(path) for path in ("/sccache", "/sccache/", "/sccache/a/")] == ["folder"] * 3
    assert server.request("MKCOL", "/sccache/a/").status == 201
    assert server.request("PROPFIND", file).status == 404
    server.request("PUT", file, b"12345")
    assert properties(file) == 5


def test_without_tokens_it_answers_only_to_loopback_names(serve):
    server = serve()
    for host, status in [("localhost:1", 404), ("[::1]:1", 404), ("rebound.example", 403)]:
        assert server.request("GET", PACK, headers={"host": host}).status == status
    assert server.request("GET", "/", headers={"host": "rebound.example"}).status == 403


def test_names_cannot_leave_their_namespace(serve, folder):
    server = serve("--storage", folder)
    for path in ("/snapcache-v1/../x", "/snapcache-v1/packs/%2e%2e", "/snapcache-v1/turbo/a"):
        assert server.request("PUT", path, b"x").status == 400
    for path in ("5/turbo", "5/records/..", "0/records", "99999/records", "x/records"):
        assert server.request("GET", f"/snapcache-v1/list/{path}").status == 400
    for path in (f"/ccache/..{PACK}", "/ccache/%00", "/ccache/%ff" + "n" * 5000):
        assert server.request("PUT", path, b"x").status == 201
    assert stored(folder) == stored(folder, "ccache")
    assert [path.name for path in folder.parent.glob("*/*")] == ["snapcache-v1"]


def test_turbo_gets_its_headers_back_and_teams_are_apart(server):
    sent = {"x-artifact-duration": "1200", "x-artifact-tag": "c2lnbmVk"}
    server.request("PUT", "/v8/artifacts/abc?slug=web", b"tarball", headers=sent)
    for method in ("GET", "HEAD"):
        answer = server.request(method, "/v8/artifacts/abc?slug=web")
        assert {name: answer.headers[name] for name in sent} == sent
    assert server.request("GET", "/v8/artifacts/abc?slug=mobile").status == 404
    assert json.loads(server.request("GET", "/v8/artifacts/status").data) == {"status": "enabled"}
    assert server.request("POST", "/v8/artifacts/events", b"[]").status == 200


def test_a_folder_is_kept_under_its_size_across_restarts(serve, folder):
    (folder / "notes.txt").write_bytes(bytes(2 << 20))
    server = serve("--storage", folder, "--max-size=1M")
    for number in range(20):
        server.request("PUT", f"/ccache/{number}", bytes(100_000))
        assert server.request("GET", "/ccache/0").status == 200
        assert sum(path.stat().st_size for path in stored(folder)) <= 1 << 20
    assert [server.request("HEAD", f"/ccache/{n}").status for n in (1, 19)] == [404, 200]
    assert server.figure("snapcache_evictions_total") == 20 - len(stored(folder))
    assert server.figure("snapcache_stored_bytes") == 102_400 * len(stored(folder))
    assert server.request("PUT", "/ccache/huge", bytes(2 << 20)).status == 413

    server.process.kill()
    server.process.wait()
    smaller = serve("--storage", folder, "--max-size=300K")
    assert [smaller.request("HEAD", f"/ccache/{n}").status for n in (0, 18, 19)] == [200, 404, 200]
    assert (folder / "notes.txt").exists()


def test_every_tool_shares_the_limits(serve, folder):
    server = serve("--storage", folder, "--max-size=250K")
    paths = (NX, *PATHS)
    for path in paths:
        assert server.request("PUT", path, bytes(300_000)).status == (403 if path == NX else 413)
        server.request("PUT", path, bytes(100_000))
    assert [server.request("GET", path).status for path in paths] == [404] * 6 + [200] * 2
    for path in paths[:2]:
        server.request("PUT", path, bytes(100_000))
    assert [server.request("GET", path).status for path in paths] == [200] * 2 + [404] * 6


def test_what_an_earlier_release_stored_is_served(serve, folder):
    for name in RELEASED:
        path = folder / "snapcache-v1" / name
        path.parent.mkdir(parents=True)
        path.write_bytes(b"{}".ljust(1024) * name.startswith("turbo") + b"kept")
    server = serve("--storage", folder)
    assert {server.request("GET", path).data for path in RELEASED.values()} == {b"kept"}


def test_many_clients_at_once_and_their_metrics(serve):
    server = serve()

    def client(number):
        body = noise(200_000, number)
        server.request("PUT", f"/ccache/{number}", body)
        return server.request("GET", f"/ccache/{number}").data == body

    with ThreadPoolExecutor(64) as clients:
        assert all(clients.map(client, range(64)))
    hits = 'snapcache_requests_total{method="GET",protocol="ccache",status="200"}'
    assert server.figure(hits) == 64
    assert server.figure("snapcache_body_bytes_total") == 2 * 64 * 200_000


def test_a_large_body_is_never_held_in_memory(serve):
    server = serve()
    before = server.peak_memory()
    assert server.request("PUT", PACK, iter([bytes(1 << 20)] * 100)).status == 201
    assert len(server.request("GET", PACK).data) == 100 << 20
    assert server.peak_memory() - before < 25 << 20


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_finishes_what_is_under_way(serve, folder, number):
    server = serve("--storage", folder)
    upload = begun_upload(server, PACK, 8, b"half")
    wait_until(lambda: server.figure("snapcache_open_requests"))
    server.process.send_signal(number)

    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, server.port))

    wait_until(is_closed)
    upload.send(b"more")
    assert upload.getresponse().status == 201
    assert server.process.wait(30) == 0
    assert [path.read_bytes() for path in stored(folder)] == [b"halfmore"]


def test_tls(serve, machine):
    need("openssl")
    keys = machine()
    keys.sh(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=cache "
        f"-addext subjectAltName=IP:{LOOPBACK} -addext basicConstraints=CA:FALSE "
        "-keyout key.pem -out cert.pem"
    )
    url = serve("--tls-cert", keys.work / "cert.pem", "--tls-key", keys.work / "key.pem").url
    trust = {"SSL_CERT_FILE": str(keys.work / "cert.pem")}
    assert url.startswith("https://")
    assert machine(url, write=True, **trust).run("echo sealed").report["warning"] is None
    assert machine(url, **trust).run("echo sealed").outcome == "hit"
    assert "certificate that is not trusted" in machine(url).run("echo sealed").report["warning"]


def test_health_follows_the_storage(serve, folder):
    server = serve("--storage", folder)
    (folder / "snapcache-v1").rename(folder / "unmounted")
    assert server.request("GET", "/healthz").status == 503


def test_it_refuses_to_start_with_a_cause(serve, world, folder):
    running = serve("--storage", folder)
    world.write({"junk.pem": "junk"})
    for words, cause in [
        (["--listen", f"{LOOPBACK}:{running.port}"], "already in use"),
        (["--listen", f"{LOOPBACK}:70000"], "HOST:PORT"),
        (["--storage", str(folder)], "another `snapcache serve`"),
        (["--storage", "junk.pem"], "Not a directory"),
        (["--storage", running.url], "not another server"),
        (["--tls-cert", "junk.pem"], "in PEM"),
        (["--max-size", "0"], "more than 0"),
    ]:
        result = world.snapcache("serve", "--listen", f"{LOOPBACK}:0", *words)
        assert result.returncode == 125 and cause in result.stderr.decode(), result.stderr


def test_it_refuses_to_start_on_a_missing_bucket(machine, seaweed):
    words = ("serve", "--listen", f"{LOOPBACK}:0", "--storage", "s3://absent")
    result = machine(**seaweed.keys()).snapcache(*words)
    assert result.returncode == 125 and b"no bucket named absent" in result.stderr
