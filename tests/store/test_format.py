"""Stores of this format stay readable, newer ones are left alone, and all are private."""

import os
import random
import shutil
from pathlib import Path

import pytest

from snapcache.records.log import read_log
from snapcache.records.record import WRITE
from snapcache.records.storage import load_record
from support.faults import places_of
from support.stores import content_of, snapshot_of
from support.world import need_overlay, tree_of

FIXTURE = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("source", ["stores", "archive"])
def test_format_1_opens(world, source):
    if source == "stores":
        shutil.copytree(FIXTURE / "stores", world.cache)
    else:
        world.snapcache("import", FIXTURE / "export.snapcache", check=True)
    assert world.json("fsck")["ok"]
    assert {path: found[:2] for path, found in content_of(world, "fixture").items()} == {
        "chunked": ("-rw-r--r--", bytes(5 << 20)),
        "folder": ("drwxr-xr-x", None),
        "folder/compressed": ("-rw-r--r--", b"compressed\n" * 100),
        "in-file": ("-rw-r--r--", random.Random(1).randbytes(263_000)),
        "link": ("lrwxrwxrwx", "raw"),
        "raw": ("-rwxr-xr-x", b"raw\n"),
    }
    with places_of(world).open_cache() as store:
        ((name, _),) = store.refs.last_uses(b"record/")
        record = load_record(store, name)
        ((path, action, _, content, _),) = record.changes
        assert (path, action, store.blobs.get(content)) == (b"output", WRITE, b"output\n")
        assert list(read_log(store.blobs, record)) == [(1, b"built\n")]


@pytest.mark.parametrize("has_ours", [False, True])
def test_a_newer_store_is_refused_and_left_as_it_is(world, has_ours):
    need_overlay()
    if has_ours:
        world.run("echo built")
    for store in ("cache", "data"):
        (world.cache / store / "v2").mkdir(parents=True)
    before = tree_of(world.cache)
    result = world.snapcache("run", "--backend", "overlay", "--", "sh", "-c", "echo built")
    assert (result.returncode, result.stdout) == (0, b"built\n")
    assert result.stderr.count(b"upgrade snapcache") == 1
    for words in (["gc"], ["fsck", "--repair"], ["import", FIXTURE / "export.snapcache"]):
        result = world.snapcache(*words)
        assert (result.returncode, b"upgrade snapcache" in result.stderr) == (125, True)
    assert tree_of(world.cache) == before


def test_stores_are_private_and_only_the_cache_is_tagged(world):
    world.sh("umask 0; snapcache run -- sh -c 'head -c 300000 /dev/urandom > large'")
    snapshot_of(world, "base")
    paths = [world.cache, *world.cache.rglob("*")]
    assert [path for path in paths if os.lstat(path).st_mode & 0o077] == []
    listed = world.sh("tar -c --exclude-caches-all . 2>/dev/null | tar -t", cwd=world.cache)
    assert ("./data/v1/data.lmdb" in listed, "./cache/" in listed) == (True, False)
