"""`snapcache export` and `snapcache import`."""

import gzip
import os
import subprocess
from contextlib import suppress

import pytest

from support.faults import problems_in
from support.stores import blob_files, content_of, flip, noise, snapshot_of
from support.world import tree_of


@pytest.fixture
def saved(world):
    world.write({"large": noise(5 << 20), "d/" + "long-name" * 20: "text", "empty": ""})
    world.sh(r"""ln -s d link; mkdir none; chmod 750 empty; : > "$(printf 'not\377utf8')" """)
    snapshot_of(world, "base")
    return world


def test_a_snapshot_moves_through_a_pipe_and_replaces_only_when_forced(saved, other_world):
    archive = saved.snapcache("export", "base", "-o", "-", check=True).stdout
    other_world.write({"mine": "mine"})
    snapshot_of(other_world, "base")
    refused = other_world.snapcache("import", "-", input=archive)
    assert (refused.returncode, b"--force" in refused.stderr) == (125, True)
    assert content_of(other_world, "base") == tree_of(other_world.work)
    for flags in (["--force"], []):
        result = other_world.json("import", *flags, "-", input=archive)
        assert result == {"snapshots": ["base"], "records": 0}
    assert content_of(other_world, "base") == tree_of(saved.work)
    assert problems_in(other_world) == []


def test_imported_records_give_hits(world):
    first = world.run("seq 2000000 > one; echo done")
    world.run("echo 2 > two")
    expected = tree_of(world.work)
    one, both = world.root / "one", world.root / "both"
    assert world.json("export", "--record", first.report["record"], "-o", one)["records"] == 1
    assert world.json("export", "--all-records", "-o", both)["records"] == 2
    world.sh("rm one two")
    world.env["SNAPCACHE_DIR"] = str(world.root / "elsewhere")
    assert [world.json("import", path)["records"] for path in (one, both)] == [1, 2]
    hit = world.run("seq 2000000 > one; echo done")
    assert (hit.outcome, hit.stdout, world.run("echo 2 > two").outcome) == ("hit", b"done\n", "hit")
    assert tree_of(world.work) == expected


def test_tar_unpacks_an_exported_snapshot(saved, other_world):
    saved.snapcache("export", "base", "--tar", "-o", "../base.tar", check=True)
    other_world.call("tar", "-xpf", saved.root / "base.tar", check=True)
    assert tree_of(other_world.work) == tree_of(saved.work)
    assert b"it is a tar" in saved.snapcache("import", "../base.tar").stderr


@pytest.mark.parametrize("flags", [[], ["--tar"]])
def test_a_failed_export_leaves_the_earlier_file(saved, flags):
    flip(blob_files(saved, "data")[0], 5000)
    (folder := saved.root / "out").mkdir()
    (folder / "file").write_text("earlier")
    result = saved.snapcache("export", "base", *flags, "-o", folder / "file")
    assert (result.returncode, b"fsck" in result.stderr) == (125, True)
    assert (os.listdir(folder), (folder / "file").read_text()) == (["file"], "earlier")


def test_a_bad_archive_is_explained_and_nothing_of_it_is_stored(saved, other_world):
    archive = saved.snapcache("export", "base", "-o", "-", check=True).stdout
    for data, message in (
        (archive[:-10], b"cut short"),
        (archive[:3_000_000] + b"damaged!" + archive[3_000_008:], b"is damaged"),
        (archive[:17] + b"\2" + archive[18:], b"upgrade snapcache"),
        (gzip.compress(archive[:999]), b"gzip"),
        (b"", b"not made by"),
    ):
        result = other_world.snapcache("import", "-", input=data)
        assert (result.returncode, message in result.stderr) == (125, True), result.stderr
    assert not other_world.cache.exists()


def test_mistakes_name_their_remedy(saved):
    for words, message in (
        (["-o", "x"], b"Name a snapshot"),
        (["bsae", "-o", "x"], b"did you mean `base`"),
        (["base", "-o", "d"], b"name the file"),
        (["base", "--all-records", "--tar", "-o", "x"], b"no records"),
    ):
        result = saved.snapcache("export", *words)
        assert (result.returncode, message in result.stderr) == (125, True), result.stderr
    assert not (saved.work / "x").exists()


def test_a_damaged_record_is_left_out_with_a_warning_and_an_evicted_one_without(world):
    world.run("head -c 500000 /dev/urandom > out")
    blob_files(world)[0].unlink()
    said = world.snapcache("export", "--all-records", "-o", "../file", check=True).stderr
    assert b"left out 1 damaged record" in said

    world.run("echo sound")
    os.mkfifo(world.root / "pipe")
    # It can't write until the pipe is read, and must not choose its records before that.
    with world.start(world.program, "export", "--all-records", "-o", "../pipe") as exporter:
        with suppress(subprocess.TimeoutExpired):
            exporter.wait(0.5)
        world.snapcache("gc", "--max-size", "0", check=True)
        (world.root / "pipe").read_bytes()
        assert exporter.communicate()[1] == b"snapcache: exported 0 snapshots and 0 records\n"
