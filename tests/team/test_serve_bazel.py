"""What `serve` knows of Bazel's messages. The real Bazel is in test_other_tools.py."""

import hashlib
from contextlib import suppress

import pytest
from blake3 import blake3
from hypothesis import given, settings
from hypothesis import strategies as st

from snapcache.service.protocols.bazel_messages import Kind, MalformedError, Scanner
from support.servers import stored

ACTION = "/ac/" + "a" * 64


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *parts):
    value = b"".join(parts)
    return varint(number << 3 | 2) + varint(len(value)) + value


def sha(blob):
    return hashlib.sha256(blob).hexdigest()


def digest(number, blob):
    return field(number, field(1, sha(blob).encode()), b"\x10" + varint(len(blob)) if blob else b"")


def node(number, blob):
    """A file or folder by name and digest. The last field says that it is executable."""
    return field(number, field(1, b"name"), digest(2, blob), b"\x20\x01")


def tree_of(top, deep):
    child = b"".join(node(1, blob) for blob in deep)
    return field(1, *(node(1, blob) for blob in top), node(2, child)) + field(2, child)


def put(server, *blobs):
    for blob in blobs:
        assert server.request("PUT", f"/cas/{sha(blob)}", blob).status == 201


@pytest.mark.parametrize("storage", ["folder", pytest.param("bucket", marks=pytest.mark.slow)])
def test_a_result_is_served_only_with_every_blob(serve, request, storage):
    seaweed = storage == "bucket" and request.getfixturevalue("seaweed")
    server = serve("--storage", seaweed.new_url(), **seaweed.keys()) if seaweed else serve()
    for absent in range(10):
        file, out, err, top, deep, loose = (b"%d %d" % (absent, n) for n in range(6))
        tree, inner = tree_of([top, b""], [deep]), node(1, loose)
        root = node(2, inner)
        folders = field(3, digest(3, tree)) + field(3, digest(5, root))
        result = node(2, file) + node(2, b"") + folders + digest(6, out) + digest(8, err)
        blobs = [file, out, err, top, deep, loose, tree, inner, root, None]
        lacking = blobs.pop(absent)
        put(server, *filter(None, blobs))
        assert server.request("PUT", ACTION, result).status == 201
        if lacking:
            assert [server.request(m, ACTION).status for m in ("GET", "HEAD")] == [404, 404]
            put(server, lacking)
        assert server.request("GET", ACTION).data == result


def test_damage_is_a_miss(serve, folder):
    server = serve("--storage", folder)
    put(server, b"content", b"no tree")
    for result in (node(2, b"content") + b"\xff", field(3, digest(3, b"no tree"))):
        server.request("PUT", ACTION, result)
        assert server.request("GET", ACTION).status == 404
    server.request("PUT", ACTION, node(2, b"content"))
    assert server.request("GET", ACTION).status == 200
    next(path for path in stored(folder) if path.read_bytes() == b"content").write_bytes(b"con")
    assert server.request("GET", ACTION).status == 404


def test_a_served_result_keeps_its_blobs_from_eviction(serve):
    server = serve("--max-size=100K")
    tree = tree_of([], [b"leaf"])
    put(server, b"leaf", tree)
    server.request("PUT", ACTION, field(3, digest(3, tree)))
    for number in range(10):
        put(server, bytes([number]) * 30_000)
        assert server.request("GET", ACTION).status == 200
    assert server.figure("snapcache_evictions_total") > 5


def test_a_large_tree_is_checked_to_its_end_and_never_held(serve):
    server = serve()
    tree = field(1, field(1, field(1, bytes(10_000)), digest(2, b"same")) * 3000, node(1, b"last"))
    put(server, b"same", tree)
    server.request("PUT", ACTION, field(3, digest(3, tree)))
    before = server.peak_memory()
    assert server.request("GET", ACTION).status == 404
    put(server, b"last")
    assert server.request("GET", ACTION).status == 200
    assert server.peak_memory() - before < len(tree) / 2


def test_prefixes_part_results_and_share_blobs(serve):
    server = serve()
    server.request("PUT", f"/one/cas/{sha(b'blob')}", b"blob")
    server.request("PUT", f"/one/two{ACTION}", node(2, b"blob"))
    for prefix, status in [("/one/two", 200), ("//one/two/", 200), ("/one", 404), ("", 404)]:
        assert server.request("GET", prefix + ACTION).status == status
        assert server.request("GET", f"{prefix}/cas/{sha(b'blob')}").data == b"blob"
        for empty in (sha(b""), blake3().hexdigest()):
            answer = server.request("GET", f"{prefix}/cas/{empty}")
            assert (answer.status, answer.data) == (200, b"")
    assert server.request("PUT", f"/cas/{sha(b'')}", b"").status == 201
    assert server.request("PUT", f"/cas/{sha(b'')}", b"not empty").status == 400


def scanned(message, step):
    scanner = Scanner(Kind.TREE, len(message))
    pieces = (message[start : start + step] for start in range(0, len(message), step))
    return [(blob.digest, blob.size) for piece in pieces for blob in scanner.feed(piece)]


FILES = st.lists(st.binary(max_size=300), max_size=5)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(FILES, FILES, st.integers(1, 400), st.integers(0), st.integers(0, 255))
def test_a_message_may_be_cut_anywhere(top, deep, step, place, byte):
    unknown = field(9, bytes(300)) + b"\x51" + bytes(8) + b"\x55" + bytes(4)
    message = bytearray(unknown + tree_of(top, deep) + unknown)
    assert scanned(bytes(message), step) == [(sha(blob), len(blob)) for blob in top + deep]
    message[place % len(message)] = byte
    with suppress(MalformedError):
        assert scanned(bytes(message), step) == scanned(bytes(message), len(message))
