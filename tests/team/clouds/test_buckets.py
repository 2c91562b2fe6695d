"""What real buckets do and a friendly one doesn't: pauses, error codes, no order, certificates."""

import random
import time

import pytest

from support.cloud import BUCKET, PAGE_SIZE, Cloud, self_signed, signed_by
from support.stores import noise

SLOW_DOWN = "<Error><Code>SlowDown</Code></Error>"
NO_CA_FILE = {"SSL_CERT_FILE": "/absent", "SSL_CERT_DIR": "/absent"}
FILES = {"data.bin": noise(300_000)}
COPY = "cp data.bin copy.bin"


def outcome_of(world, script=COPY, **options):
    result = world.run(script, **options)
    return result.outcome, result.report["warning"]


def test_a_busy_bucket_is_waited_for(machine, cloud, tmp_path):
    times = []

    def fault(*_):
        times.append(time.monotonic())
        pause = {"retry-after": "1"} if len(times) == 2 else {}
        return (503, pause, SLOW_DOWN) if len(times) < 5 else None

    machine(**cloud.s3(tmp_path), write=True, files=FILES).run(COPY)
    cloud.fault = fault
    assert outcome_of(machine(**cloud.s3(tmp_path), files=FILES)) == ("hit", None)
    assert times[2] - times[1] >= 1


def test_a_bucket_that_stays_busy_says_so(machine, cloud, tmp_path):
    cloud.fault = lambda *_: (503, {"retry-after": "100"}, SLOW_DOWN)
    _, warning = outcome_of(machine(**cloud.s3(tmp_path), files=FILES))
    assert warning.endswith("answered 503 (SlowDown); going on without it for 100.0 s")
    assert len(cloud.requests) == 2


def test_a_wrong_region_is_named_with_the_right_one(machine, cloud, tmp_path):
    body = "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region></Error>"
    laptop = machine(**cloud.s3(tmp_path), files=FILES)
    cloud.fault = lambda *_: (400, {}, body)
    assert "(AuthorizationHeaderMalformed); set AWS_REGION=eu-west-1" in outcome_of(laptop)[1]
    cloud.fault = lambda *_: (301, {}, "<Error><Code>PermanentRedirect</Code></Error>")
    assert "(PermanentRedirect); set AWS_REGION" in outcome_of(laptop, "true")[1]


def test_the_newest_version_is_found_in_a_listing_without_order(machine, cloud, serve, tmp_path):
    here = machine(**cloud.s3(tmp_path), files={"data/file": "newest"})
    here.snapcache("snapshot", "save", "data", "data", check=True)
    here.snapcache("push", "--snapshot", "data", check=True)
    (newest,) = (key for key in cloud.objects if "/snapshots/" in key)
    folder = newest.rpartition("/")[0]
    older = [f"{folder}/ffff{number:08x}-{'0' * 64}" for number in range(2 * PAGE_SIZE)]
    cloud.objects |= dict.fromkeys(older, (b"", 0))

    def listings_of_a_pull():
        cloud.requests.clear()
        there = machine(**cloud.s3(tmp_path))
        assert there.json("pull", "--snapshot", "data")["snapshots"] == ["data"]
        return sum("list-type" in path for _, path in cloud.requests)

    assert listings_of_a_pull() == 1
    cloud.order = lambda _: [*random.Random(0).sample(older, len(older)), newest]
    assert listings_of_a_pull() == 3
    env = {name: value or "" for name, value in cloud.s3(tmp_path).items()}
    behind = machine(serve("--storage", env.pop("remote"), **env).url)
    assert behind.json("pull", "--snapshot", "data")["snapshots"] == ["data"]


def test_plain_http_needs_no_ca_file(machine, cloud, serve, tmp_path):
    env = {name: value or "" for name, value in cloud.s3(tmp_path).items()} | NO_CA_FILE
    url = serve("--storage", env.pop("remote"), **env).url
    assert outcome_of(machine(url, write=True, files=FILES, HOME=str(tmp_path), **NO_CA_FILE)) == (
        "miss",
        None,
    )
    assert outcome_of(machine(**cloud.s3(tmp_path), files=FILES, **NO_CA_FILE)) == ("hit", None)


@pytest.mark.parametrize("kind", ["self-signed", "by an authority"])
def test_a_buckets_certificate_is_trusted_once_it_is_named(machine, cleanup, tmp_path, kind):
    is_own = kind == "self-signed"
    named = self_signed(tmp_path, "ours") if is_own else self_signed(tmp_path, "ca", host="DNS:ca")
    cloud = cleanup(Cloud(named if is_own else signed_by(named)))
    named.write_bytes(b"\xef\xbb\xbf" + named.read_bytes().replace(b"\n", b"\r\n"))
    ci = machine(**cloud.s3(tmp_path), write=True, files=FILES, SSL_CERT_DIR="/absent")

    another = str(self_signed(tmp_path, "another"))
    _, warning = outcome_of(ci, "true", env={"AWS_CA_BUNDLE": another})
    assert "is not trusted" in warning and "AWS_CA_BUNDLE" in warning
    assert cloud.requests == []

    assert outcome_of(ci, env={"AWS_CA_BUNDLE": str(named), **NO_CA_FILE}) == ("miss", None)
    laptop = machine(**cloud.s3(tmp_path), files=FILES, SSL_CERT_FILE=str(named))
    assert outcome_of(laptop) == ("hit", None)


@pytest.mark.slow
def test_the_remedy_for_a_self_signed_emulator_works(machine, cleanup, tmp_path):
    def warning(*extensions):
        certificate = self_signed(tmp_path, "emulator", *extensions)
        env = cleanup(Cloud(certificate)).variables(tmp_path) | {"GOOGLE_BEARER_TOKEN": "token"}
        world = machine(f"gs://{BUCKET}", files=FILES, **env, SSL_CERT_FILE=str(certificate))
        return outcome_of(world)[1]

    assert "`-addext basicConstraints=CA:FALSE`" in warning()
    assert warning("basicConstraints=CA:FALSE") is None


def test_an_endpoint_that_is_no_url_is_named(machine, cloud, tmp_path):
    world = machine(**cloud.s3(tmp_path) | {"AWS_ENDPOINT_URL": cloud.host}, files=FILES)
    assert "endpoint that is no URL" in outcome_of(world)[1]
