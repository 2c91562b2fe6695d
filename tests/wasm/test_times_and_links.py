"""The times and hard links that a guest makes, on their way to the disk and back from a record."""

import shutil

import pytest

import snapcache
from snapcache.engine.wasm.mtimes import LATEST_NS, MTIMES, mtimes_of
from snapcache.records.key import RECORDS
from snapcache.records.record import HARD_LINK, MAKE_FOLDER, Change, Record
from snapcache.records.replay.restoration import NotReplayableError
from snapcache.records.storage import load_record, ref_for
from support.faults import places_of
from support.wasm import contents, old_times, step_words
from support.world import need_overlay, tree_of

MAKING = (
    *("mkdir out/d", "write out/d/f x", "link out/d/f out/g", "link out/g out/d/e"),
    *("write out/h y", "link out/h out/i", "symlink out/l g", "write out/plain z"),
    *("settime out/g 100", "settime out/d 200", "settime out/l 300", "settime out 400"),
    *("settime out/plain 500", "write out/later x", "settime out/later 1", "append out/later y"),
    *("copytime in/a out/h", "settime out 400"),
)


def test_they_reach_the_disk_from_a_run_as_from_a_record(world, run):
    out = world.work / "out"
    for outcome, before in (
        ("miss", "true"),
        ("hit", "true"),
        ("hit", "rm -r out"),
        # Files that are right already, wrong, and linked from elsewhere.
        ("hit", "rm out/i out/d/f out/g; touch out/d/e; printf '!' >out/plain; ln in/a out/g"),
    ):
        world.sh(before)
        assert run("--in in --out out", *MAKING).outcome == outcome
        twins = {
            name: twin for name, (*_, twin) in tree_of(out).items() if twin not in (None, name)
        }
        assert twins == {"d/f": "d/e", "g": "d/e", "i": "h"}
        shared = dict.fromkeys(("d/e", "d/f", "g"), 100)
        assert old_times(out) == {".": 400, "d": 200, "l": 300, "plain": 500, **shared}
        assert [world.read(name) for name in ("out/g", "out/i", "out/plain")] == ["x", "y", "z"]
    assert (world.read("in/a"), old_times(world.work / "in")) == ("first", {})
    assert world.snapcache("verify", "--all").returncode == 0


def test_in_place_they_spare_a_hard_link_from_elsewhere(world, run):
    script = [
        "settime in/a 100",
        "link in/b in/c",
        "unlink gone",
        "link .git/x in/x",
        "settime . 200",
    ]
    outside = world.root / "outside"
    outside.write_text("first")
    world.write({".git/x": "object"})
    for outcome in ("miss", "hit"):
        world.sh("rm -f in/c in/x; ln -f ../outside in/a; chmod 500 in/b; touch -d @50 in/b gone")
        assert run("--in . --out .", *script).outcome == outcome
        assert old_times(world.work) == {".": 200, "in/a": 100, "in/b": 50, "in/c": 50}
        assert tree_of(world.work / "in")["c"] == ("-r-x------", b"other", "b")
        assert (world.read("in/x"), (world.work / "in/x").stat().st_nlink) == ("object", 1)
        assert outside.stat().st_mtime > 100


def alter_the_record(world, changes, mtimes):
    with places_of(world).open_cache() as store:
        ((old, _),) = store.refs.last_uses(RECORDS)
        record = load_record(store, old)
        record.changes, record.details = [*record.changes, *changes], {MTIMES: mtimes}
        with store.blobs.writer() as writer:
            digest = writer.add(record.encode(), raw=True)
        new = old.rpartition(b"/")[0] + b"/" + digest.hex().encode()
        store.refs.set(new, ref_for(new, record))
        store.refs.delete([old])


@pytest.mark.parametrize(
    ("changes", "mtimes"),
    [
        ([Change(b"in/out/g", HARD_LINK, 0, b"in/a")], []),
        ([Change(b"in/out/g", MAKE_FOLDER, 0o777)], [(b"in", 5)]),
    ],
)
def test_a_record_can_neither_link_nor_date_what_is_no_output(world, run, changes, mtimes):
    run("--out in/out:/out", "write out/f x")
    alter_the_record(world, changes, mtimes)
    again = run("--out in/out:/out", "write out/f x")
    assert (again.outcome, again.returncode) == ("miss", 0)
    assert (contents(world.work / "in/out"), old_times(world.work / "in")) == ({"f": b"x"}, {})


@pytest.mark.parametrize("rows", [((b"other", 5),), ((b"d", "soon"),), ((b"d", -1),), (5,), 5])
def test_a_records_times_are_checked(rows):
    with pytest.raises(NotReplayableError):
        mtimes_of(Record(changes=[Change(b"d", MAKE_FOLDER)], details={MTIMES: rows}))


def test_a_time_past_the_kernels_last_is_cut_to_it(world, run):
    assert run("--out out", f"settime out {18 * 10**9}").outcome == "miss"
    assert 2**31 - 1 <= (world.work / "out").stat().st_mtime <= LATEST_NS / 1e9


def test_a_link_that_the_disk_refuses_becomes_a_copy(world, steps):
    need_overlay()
    words = step_words("write out/a x", "mkdir out/d", "link out/a out/d/b", "settime out/a 100")
    script = f"""mkdir -p out/d; mount -t tmpfs none out/d
        snapcache wasm {steps.path} --out out -- {" ".join(words)} >/dev/null
        cat out/d/b; stat -c ' %h %Y' out/d/b"""
    assert world.call("unshare", "-Urm", "sh", "-ec", script).stdout == b"x 1 100\n"


@pytest.mark.parametrize("backend", ["memory", "copy"])
def test_in_a_sandbox_each_name_is_a_file_of_its_own(world, steps, monkeypatch, backend):
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    shutil.copy(steps.path, world.work)
    world.write({"kept": "first"})
    world.sh("chmod 444 kept")
    script = ["link kept twin", "write a x", "link a b", "append b y", "settime . 5", "settime a 5"]
    with snapcache.open_sandbox(world.work, backend=backend) as box:
        before = box.fs.stat("kept")
        assert box.exec(["steps.wasm", *step_words(*script)]).stdout == b"\n" * len(script)
        assert [box.fs.read(name) for name in ("twin", "a", "b")] == [b"first", b"xy", b"xy"]
        assert box.fs.stat("kept") == before
