"""Blobs, trees, closures and packs, through the store's own interface."""

import io
import os
import subprocess
import threading

import pytest

from snapcache_store.closure import closure
from snapcache_store.digest import digest_bytes
from snapcache_store.entries import CHUNK_LIMIT
from snapcache_store.errors import BusyError, DamagedError, StoreError
from snapcache_store.folders import save_folder
from snapcache_store.packs import pack_item, read_items, store_items
from snapcache_store.refs import Ref
from snapcache_store.store import Store
from snapcache_store.unpacking import restore_tree
from support.stores import du, flip, noise
from support.world import tree_of

SIZES = (0, 1, 511, 512, 5000, 300_000, CHUNK_LIMIT, CHUNK_LIMIT + 1)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("make", [noise, bytes])
def test_a_blob_comes_back_and_has_one_name_however_it_came(store, tmp_path, size, make):
    data = make(size)
    (tmp_path / "file").write_bytes(data)
    with store.blobs.writer() as writer:
        # A file may have grown or shrunk since its size was taken.
        for stated in (size, size // 2, size + 1):
            digest, status = writer.add_file(bytes(tmp_path / "file"), stated)
            assert (digest, status.st_size) == (digest_bytes(data), size)
        assert writer.add_stream(io.BytesIO(data)) == (digest_bytes(data), size)
    assert store.blobs.get(digest_bytes(data)) == data
    assert store.blobs.put(data) == digest_bytes(data)


def test_an_insertion_into_a_large_file_stores_little(store):
    data = noise(48 << 20)
    store.blobs.put(data)
    before = du(store.root)
    edited = data[: 20 << 20] + b"inserted" + data[20 << 20 :]
    assert store.blobs.get(store.blobs.put(edited)) == edited
    assert du(store.root) - before < 5 << 20


@pytest.mark.parametrize("harm", [os.unlink, lambda path: flip(path, 1000)])
def test_storing_a_blob_again_mends_it(store, harm):
    data = noise(6 << 20)
    digest = store.blobs.put(data)
    for chunk in store.blobs.describe(digest)[1][:2]:
        harm(store.blobs.file_path(chunk))
    with pytest.raises(DamagedError):
        store.blobs.get(digest)
    assert not store.blobs.has(digest)
    assert store.blobs.get(store.blobs.put(data)) == data


@pytest.fixture
def folder(tmp_path):
    made = tmp_path / "folder"
    made.mkdir()
    script = r"""
        mkdir -p a/b empty locked; echo one > a/b/file; echo two > 'new
line'; : > "$(printf 'not\377utf8')"; ln -s /nowhere a/link; echo x > locked/file
        echo run > tool; chmod 755 tool; touch -d '1960-01-01 00:00:00.5' a/b/file; chmod 555 locked
    """
    subprocess.run(["sh", "-ec", script], cwd=made, check=True)
    (made / "large").write_bytes(noise(5 << 20))
    return made


def test_a_folder_comes_back_with_its_modes_and_times(store, folder, tmp_path):
    tree = save_folder(store, bytes(folder))
    (copy := tmp_path / "copy").mkdir()
    restore_tree(store, tree, bytes(copy))
    assert tree_of(copy) == tree_of(folder)
    assert save_folder(store, bytes(copy)) == tree


def test_setuid_is_not_stored(store, tmp_path):
    for name in ("from", "to"):
        (tmp_path / name).mkdir()
    (tmp_path / "from/tool").touch()
    (tmp_path / "from/tool").chmod(0o6755)
    restore_tree(store, save_folder(store, bytes(tmp_path / "from")), bytes(tmp_path / "to"))
    assert (tmp_path / "to/tool").stat().st_mode & 0o7777 == 0o755


def test_any_run_of_items_is_a_pack(store, folder, tmp_path):
    ref = Ref([store.blobs.put(b"loose")], [save_folder(store, bytes(folder))])
    digests = list(closure(store.blobs, ref))
    assert len(set(digests)) == len(digests)
    with Store(bytes(tmp_path / "other"), durable=True) as other:
        for part in (digests[:4], digests[4:]):
            with pytest.raises(DamagedError):
                list(closure(other.blobs, ref))
            stream = io.BytesIO(b"".join(pack_item(store.blobs, digest) for digest in part))
            store_items(other.blobs, read_items(lambda size, s=stream: s.read(min(size, 999))))
        assert list(closure(other.blobs, ref)) == digests
        assert all(map(other.blobs.is_sound, digests))


def test_many_small_blobs_go_in_order_and_leave_a_compact_file(store):
    small, large = [noise(400, number) for number in range(20_000)], noise(6 << 20)
    with store.blobs.writer() as writer:
        digests = [writer.add(data) for data in [*small[:3000], large, *small]]
    assert list(store.blobs.get_many(digests[3000:])) == [large, *small]
    assert os.stat(store.database.path).st_size < 1.6 * 400 * len(small)


def test_a_scan_goes_on_across_batches(store):
    rows = {b"x%05d" % number: noise(2000, number) for number in range(5000)}
    store.database.write({**rows, b"w": b"", b"y": b""})
    assert [(b"x" + key, value) for key, value in store.database.scan(b"x")] == list(rows.items())


def test_a_name_that_is_too_long_is_refused(store):
    with pytest.raises(StoreError, match="longer than"):
        store.refs.set(b"n" * 600, Ref())


def test_removal_gets_its_turn_among_overlapping_users(tmp_path):
    root, stop = bytes(tmp_path), threading.Event()
    held = threading.Barrier(5)

    def use():
        with Store(root):
            held.wait()
        while not stop.is_set():
            with Store(root):
                stop.wait(0.05)

    users = [threading.Thread(target=use) for _ in range(4)]
    for user in users:
        user.start()
    try:
        held.wait()
        with Store(root, exclusive=True), pytest.raises(BusyError):
            Store(root, patience=0)
    finally:
        stop.set()
        for user in users:
            user.join()


def test_marking_a_use_does_not_revive_a_ref(store):
    store.refs.set_all({b"kept": Ref(), b"gone": Ref()})
    store.refs.delete([b"gone"])
    for name in (b"kept", b"gone"):
        store.refs.mark_used(name)
    assert [name for name, _ in store.refs.last_uses()] == [b"kept"]
