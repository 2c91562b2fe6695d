"""Whatever a store or an archive holds is untrusted."""

import io
import os
import random

import msgpack
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from snapcache.engine.journal import recent_runs
from snapcache.records import record as kinds
from snapcache.records.key import command_prefix, key_digest
from snapcache.records.log import read_log
from snapcache.records.record import Record
from snapcache.records.storage import load_record
from snapcache.records.validation import checked_record
from snapcache.upkeep.importing import check_archive
from snapcache.upkeep.statistics import count_runs
from snapcache_store.archives import MAGIC
from snapcache_store.digest import digest_bytes
from snapcache_store.entries import CHUNK_LIMIT, CHUNKED, COMPRESSED, RAW, make_entry
from snapcache_store.errors import DamagedError, StoreError
from snapcache_store.packing import pack, unpack
from snapcache_store.packs import read_items, store_items
from snapcache_store.recovery import salvage
from snapcache_store.refs import Ref
from snapcache_store.small_packing import DeclinedError, pack_small, unpack_small
from snapcache_store.store import Store
from snapcache_store.trees import decode_tree
from snapcache_store.unpacking import restore_tree
from support.faults import places_of
from support.stores import database_of, noise, snapshot_of

SEEDED = settings(derandomize=True, max_examples=200, deadline=None, database=None)


class Forger:
    """Writes archives from FORMAT.md alone, and checks nothing."""

    def __init__(self):
        self.entries = {}

    def blob(self, data):
        self.entries[digest_bytes(data)] = make_entry(RAW, len(data), data)
        return digest_bytes(data)

    def file(self, name, mode=0o644, size=1):
        return (name, "f", mode, self.blob(b"x"), size, 0)

    def folder(self, name, *rows):
        return (name, "d", 0o755, self.blob(pack(rows)), 0, 0)

    def nested(self, depth, *names):
        rows = [self.file(b"leaf")]
        for _ in range(depth):
            rows = [self.folder(name, *rows) for name in names]
        return rows

    def zeros(self, name, size, *, chunks=0):
        """A file whose frame holds 4 MiB, whatever it states."""
        frame = zstandard.compress(bytes(CHUNK_LIMIT))
        digest = digest_bytes(bytes(CHUNK_LIMIT))
        self.entries[digest] = make_entry(COMPRESSED, CHUNK_LIMIT if chunks else size, frame)
        if chunks:
            self.entries[b"z" * 32] = make_entry(CHUNKED, size, digest * chunks)
        return (name, "f", 0o644, b"z" * 32 if chunks else digest, size, 0)

    def items(self):
        heads = (d + len(e).to_bytes(4, "little") + e for d, e in self.entries.items())
        return b"".join(heads)

    def archive(self, name, ref):
        listed = pack([(name, ref.encode())])
        head = b"\1" + len(listed).to_bytes(4, "little") + digest_bytes(listed)
        return MAGIC + head + listed + self.items()


TREES = {
    "dot-dot": (lambda f: [f.folder(b"..", f.file(b"escaped"))], "unsafe name"),
    "slash": (lambda f: [f.file(b"a/../../escaped")], "unsafe name"),
    "absolute": (lambda f: [f.file(b"/escaped")], "unsafe name"),
    "nul": (lambda f: [f.file(b"a\0b")], "unsafe name"),
    "through a link": (
        lambda f: [(b"a", "l", 0o777, b"..", 0, 0), f.folder(b"a", f.file(b"escaped"))],
        "repeats",
    ),
    "setuid": (lambda f: [f.file(b"a", 0o4755)], "unsafe kind or mode"),
    "device": (lambda f: [(b"a", "c", 0o644, bytes(32), 0, 0)], "unsafe kind or mode"),
    "too deep": (lambda f: f.nested(5000, b"a"), "deeper than 256"),
    "too many": (lambda f: f.nested(60, b"a", b"b"), "more than 10,000,000"),
    "too large": (lambda f: [f.file(b"a", size=1 << 50)], "more than 1 TiB"),
}
ARCHIVES = TREES | {
    "wrong size": (lambda f: [f.file(b"a", size=2)], "wrong size"),
    "frame bomb": (lambda f: [f.zeros(b"a", 10)], "wrong size"),
    "chunk bomb": (lambda f: [f.zeros(b"a", 60 << 30, chunks=15360)], "decompression bomb"),
    "false chunk list": (lambda f: [f.zeros(b"a", 8 << 20, chunks=2)], "damaged"),
}


@pytest.mark.parametrize("case", TREES)
def test_an_unsafe_tree_is_refused_before_anything_is_written(store, tmp_path, case):
    forger, (make_rows, message) = Forger(), TREES[case]
    tree = forger.blob(pack([forger.file(b"!first"), *make_rows(forger)]))
    store_items(store.blobs, forger.entries.items())
    (target := tmp_path / "target").mkdir()
    with pytest.raises(DamagedError, match=message):
        restore_tree(store, tree, bytes(target))
    assert (os.listdir(target), sorted(os.listdir(tmp_path))) == ([], ["store", "target"])


@pytest.mark.parametrize("case", ARCHIVES)
def test_an_unsafe_archive_is_refused(case):
    forger, (make_rows, message) = Forger(), ARCHIVES[case]
    ref = Ref(trees=[forger.blob(pack(make_rows(forger)))])
    with pytest.raises(DamagedError, match=message):
        check_archive(io.BytesIO(forger.archive(b"snapshot/a", ref)), lambda size: None)


@pytest.mark.parametrize("name", [b"snapshot/fine", b"snapshot/../x", b"plan/0", b"fork/a"])
def test_import_takes_only_snapshots_and_records_and_else_makes_no_store(world, name):
    forger = Forger()
    archive = forger.archive(name, Ref(trees=[forger.blob(pack([forger.file(b"a")]))]))
    result = world.snapcache("import", "-", input=archive)
    expected = (0, True) if name == b"snapshot/fine" else (125, False)
    assert (result.returncode, world.cache.exists()) == expected, result.stderr


def test_a_restore_does_not_write_through_a_link_that_is_there(store, tmp_path):
    forger = Forger()
    tree = forger.blob(pack([forger.folder(b"a", forger.file(b"escaped"))]))
    store_items(store.blobs, forger.entries.items())
    (target := tmp_path / "target").mkdir()
    (target / "a").symlink_to(tmp_path)
    with pytest.raises(FileExistsError):
        restore_tree(store, tree, bytes(target))
    assert not (tmp_path / "escaped").exists()


def mutations(data, count):
    chance = random.Random(8)
    for _ in range(count):
        mutant = bytearray(data)
        for _ in range(chance.choice([1, 1, 3])):
            start = chance.randrange(len(mutant) + 1)
            removed, added = chance.choice([(1, 1), (1, 1), (1, 1), (0, 4), (4, 0), (10**9, 0)])
            mutant[start : start + removed] = chance.randbytes(added)
        yield bytes(mutant)


def fuzz(decode, sound, count=1500):
    decode(sound)
    refused = 0
    for mutant in mutations(sound, count):
        try:
            decode(mutant)
        except StoreError:
            refused += 1
    assert refused


def test_fuzzing_every_decoder_ends_in_typed_errors(world, store):
    world.run("mkdir d; seq 300 > d/numbers; ln -s d link; echo out; echo err >&2", check=True)
    tree = snapshot_of(world, "base")
    archive = world.snapcache("export", "base", "--all-records", "-o", "-", check=True).stdout
    with places_of(world).open_cache() as cache, places_of(world).open_data() as data:
        ((name, _),) = cache.refs.last_uses(b"record/")
        record, ref = load_record(cache, name), cache.refs.get(name)
        log, listing = cache.blobs.get(record.log), data.blobs.get(tree)
    record.observations, record.parts = record.observations[:6], {"part": bytes(16)}
    command = command_prefix(record.argv, record.folder)
    prefix = command + key_digest(command, record.parts) + b"/"
    forger = Forger()
    forger.blob(b"plain")
    forger.zeros(b"a", CHUNK_LIMIT)

    def replay_log(data):
        list(read_log(store.blobs, Record(log=store.blobs.put(data), log_size=len(data))))

    fuzz(decode_tree, listing)
    fuzz(Ref.decode, ref.encode())
    fuzz(
        lambda data: checked_record(prefix + digest_bytes(data).hex().encode(), data),
        record.encode(),
    )
    fuzz(replay_log, log, 150)
    fuzz(
        lambda data: store_items(store.blobs, read_items(io.BytesIO(data).read)),
        forger.items(),
        300,
    )
    fuzz(lambda data: check_archive(io.BytesIO(data), lambda size: None), archive, 500)
    journal = world.cache / "cache/v1/journal"
    sound = journal.read_bytes()
    for mutant in mutations(sound, 300):
        journal.write_bytes(mutant + sound)
        assert count_runs(recent_runs(places_of(world))).misses >= 1


def test_salvage_survives_any_pages(world):
    world.write({f"{n}.txt": noise(n * 100, n) for n in range(60)})
    snapshot_of(world, "base")
    database, chance = database_of(world, "data"), random.Random(8)
    sound = database.read_bytes()
    for _ in range(40):
        data = bytearray(sound[: chance.choice([None, None, chance.randrange(len(sound))])])
        for start in range(0, len(data) - 4096, 4096):
            data[start + chance.randrange(chance.choice([48, 4096]))] = chance.randrange(256)
        database.write_bytes(data)
        os.unlink(salvage(bytes(world.cache / "data")))
        with Store(bytes(world.cache / "data"), durable=True) as salvaged:
            assert all(salvaged.blobs.is_sound(key) for key, _ in salvaged.database.scan(b"b"))


EDGES = [
    sign * (1 << bits) + step
    for bits in (5, 7, 8, 15, 16, 31, 32, 62)
    for sign in (1, -1)
    for step in (-1, 0)
]
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False)
    | st.binary()
    | st.text()
    | st.binary().map(os.fsdecode),
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.dictionaries(st.text() | st.binary(), inner)
    ),
    max_leaves=20,
)


def check_agreement(value):
    packed = msgpack.packb(value, unicode_errors="surrogateescape")
    assert pack_small(value) == packed
    for data in (packed, *mutations(packed, 10)):
        try:
            ours = unpack_small(data)
        except DeclinedError:
            assert data != packed or len(data) > 24 << 10
        else:
            assert repr(ours) == repr(unpack(data))


@SEEDED
@given(VALUES)
def test_the_small_codec_agrees_with_the_library(value):
    check_agreement(value)


def test_the_small_codec_agrees_at_every_boundary():
    check_agreement([*EDGES, -(2**63), 2**64 - 1])
    for size in (0, 15, 16, 31, 32, 255, 256, 65535, 65536):
        check_agreement([bytes(size), "x" * size])
        check_agreement([[0] * (size % 300), dict.fromkeys(map(str, range(size % 300)))])


def test_rows_cannot_share_a_value_and_so_swell_a_record():
    listing = (b"", kinds.LISTING, None, (b"", (b"name",) * 1000), False)
    fields = unpack(Record(observations=[listing] * 2).encode())
    assert len(Record.decode(pack(fields)).observations) == 2
    paths, cells, shapes = fields["observations"]
    fields["observations"] = paths, bytes(len(cells)), shapes[:1]
    with pytest.raises(DamagedError, match="malformed"):
        Record.decode(pack(fields))
