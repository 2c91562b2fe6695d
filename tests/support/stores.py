"""Puts things into a world's stores, looks at them, and damages them."""

import os
import random
import subprocess
import tempfile

from snapcache_store.files import remove_tree
from snapcache_store.folders import save_folder
from snapcache_store.refs import Ref
from snapcache_store.unpacking import restore_tree
from support.faults import places_of
from support.world import need_overlay, tree_of


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def snapshot_of(world, name, folder=None):
    with places_of(world).open_data() as store:
        tree = save_folder(store, bytes(folder or world.work))
        store.refs.set(b"snapshot/" + name.encode(), Ref(trees=[tree]))
    return tree


def content_of(world, name):
    folder = os.fsencode(tempfile.mkdtemp(dir=world.root))
    with places_of(world).open_data() as store:
        restore_tree(store, store.refs.get(b"snapshot/" + name.encode()).trees[0], folder)
    found = tree_of(os.fsdecode(folder))
    remove_tree(folder)
    return found


def layer_of(world, tree):
    """Unpacks a snapshot's tree as a fork would."""
    layer = world.cache / "cache/v1/layers" / tree.hex()
    layer.mkdir(parents=True)
    with places_of(world).open_data() as store:
        restore_tree(store, tree, bytes(layer))
    return layer


def database_of(world, store="cache"):
    return world.cache / store / "v1/data.lmdb"


def blob_files(world, store="cache"):
    return sorted((world.cache / store / "v1/blobs").glob("*/*"))


def flip(path, offset):
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 0xFF]), offset)


def flip_within(path, text):
    """Damages every copy of some bytes: LMDB keeps old pages too."""
    data = path.read_bytes()
    assert text in data
    path.write_bytes(data.replace(text, bytes([text[0] ^ 1]) + text[1:]))


def du(path):
    """Its exit code is no matter: a collection may remove a file under it."""
    counted = subprocess.run(["du", "-sk", path], capture_output=True, check=False)
    return int(counted.stdout.split()[0]) * 1024


def with_small_store(world, size, script):
    """Runs a script with both stores on a tmpfs, which `fill` fills. Returns what it prints."""
    need_overlay()
    world.cache.mkdir()
    mount = f'mount -t tmpfs -o size={size} none "$SNAPCACHE_DIR"; exec 2>&1'
    fill = 'fill() { cat /dev/zero >> "$SNAPCACHE_DIR/filler" 2>/dev/null || true; }'
    result = world.call("unshare", "-Urm", "sh", "-ec", "\n".join((mount, fill, script)))
    assert result.returncode == 0, result.stdout.decode()
    assert b"Traceback" not in result.stdout, result.stdout.decode()
    return result.stdout.decode()
