"""The release's records, journal, archive and remotes stay whole, though they need not hit."""

import re

import pytest
from blake3 import blake3

from released.neutral import FIXTURES, ROOT, SIGNING_KEY
from support.servers import stored
from support.world import tree_of

BUILD = ["build"]
COMPARE = ["test", "newer", "-nt", "older"]
CALL = ["snapcache", "wasm", "add.wat", "--invoke", "add", "--", "2", "40"]
PROGRAM = ["snapcache", "wasm", "copy.wat"]
SETUP = ["sh", "-c", "install"]
# By command: what it observed in the workspace, and what it changed.
RECORDS = {
    tuple(BUILD): (
        "absent missing, file input, folder folder, link pointer, listing listed, exists doomed, "
        "writable truncated, replaceable replaced, unlinked rotated, file rotated, file appended, "
        "file script, absent made, absent draft, folder listed, folder .",
        "delete rotated 0, delete doomed 0, folder dist 0, folder made 0, mode script 7, "
        "write made/new 11, hard-link made/twin 0, write truncated 12, write appended 18, "
        "write replaced 13, write dist/declared 18, link made/link 0",
    ),
    tuple(COMPARE): ("file newer, file older, folder .", ""),
    tuple(CALL): ("", ""),
    tuple(PROGRAM): ("file in/source", "folder out 0, write out/copy 13"),
    tuple(SETUP): ("file lock, folder .", ""),
}
# Blobs this small lie in an archive as they are.
CONTENTS = (
    b"a new file\n",
    b"overwritten\n",
    b"appended\nand more\n",
    b"renamed over\n",
    b"a declared output\n",
    b"\x01\x0f\x00\x00said on stdout\n\x02\x0f\x00\x00said on stderr\n",
    b"through wasm\n",
    b"\x01\x03\x00\x0042\n",
    b"an installed package\n",
)
SNAPSHOT = {
    "link": ("lrwxrwxrwx", "new"),
    "new": ("-rw-r--r--", b"a new file\n"),
    "twin": ("-rw-r--r--", b"a new file\n"),
}
KEYS = {"unsigned": {}, "signed": {"SNAPCACHE_SIGNING_KEY": SIGNING_KEY}}


def entries(remote):
    """The names of its records, less the time of their upload."""
    names = (str(path.relative_to(remote)) for path in stored(remote, "records"))
    return sorted(re.sub("/[0-9a-f]{12}-", "/", name) for name in names)


def record_ids(world):
    """The remotes were pushed from the same store, and name each record by its digest."""
    return sorted(name.rpartition("/")[2][:12] for name in entries(world.root / "unsigned"))


def assert_whole(world):
    assert world.json("fsck")["problems"] == []
    archive = world.snapcache("export", "--all-records", "-o", "-", check=True).stdout
    assert [content for content in CONTENTS if content not in archive] == []
    assert [name for name in record_ids(world) if name.encode() not in archive] == []
    world.snapcache("snapshot", "restore", "built", "../restored", check=True)
    assert {path: got[:2] for path, got in tree_of(world.root / "restored").items()} == SNAPSHOT


@pytest.fixture
def checkout(neutral):
    """The workspace as it was before any command ran."""
    neutral.unpack("workspace", "remotes")
    return neutral


@pytest.fixture
def cached(checkout):
    checkout.unpack("records")
    return checkout


def test_every_record_is_shown(cached):
    shown = [cached.json("show", name) for name in record_ids(cached)]
    found = {
        tuple(one["command"]): (
            {f"{o['kind']} {o['path']}" for o in one["observations"] if o["path"][0] != "/"},
            {f"{c['action']} {c['path']} {c['size']}" for c in one["changes"]},
        )
        for one in shown
    }
    assert found == {
        command: tuple(set(filter(None, text.split(", "))) for text in texts)
        for command, texts in RECORDS.items()
    }
    (build,) = (one for one in shown if one["command"] == BUILD)
    assert (build["workspace"], build["folder"]) == (f"{ROOT}/work", ".")
    assert build["variables"] == ["HOME", "PATH"]
    digests = {one["path"]: one["digest"] for one in build["observations"]}
    assert digests["input"] == blake3(b"input\n").hexdigest()
    assert digests[f"{ROOT}/above"] == blake3(b"above\n").hexdigest()


def test_the_journal_is_read_and_continued(cached):
    runs = cached.json("log")
    assert [(run["command"], run["outcome"], run["reason_code"]) for run in runs] == [
        (BUILD, "miss", "first_run"),
        (COMPARE, "uncached", "no_cache"),
        (COMPARE, "hit", None),
        (COMPARE, "miss", "first_run"),
        (PROGRAM, "miss", "first_run"),
        (CALL, "miss", "first_run"),
        (SETUP, "miss", "first_run"),
    ]
    assert {(run["workspace"], run["folder"], run["exit_code"]) for run in runs} == {
        (f"{ROOT}/work", ".", 0)
    }
    assert cached.json("show")["command"] == BUILD
    stats = cached.json("stats")
    counts = [stats[name] for name in ("hits", "misses", "uncached", "records", "snapshots")]
    assert counts == [1, 5, 1, 5, 1]

    # With no command, `why` takes the options from the journal: only with them is --output equal.
    why = cached.json("why", env={"PATH": f"{ROOT}/tools"})
    assert (why["command"], why["last_run"]["outcome"]) == (BUILD, "miss")
    assert (why["reason_code"], why["record"]) == ("key_differs", runs[0]["record"])
    assert "--output" not in [difference["name"] for difference in why["differences"]]

    cached.snapcache("run", "--", "true", check=True)
    assert cached.json("log")[1:] == runs


def test_commands_that_the_release_remembered_still_run(cached):
    # `verify --all` reads the remembered command lines of every version.
    assert cached.snapcache("verify", "--all").returncode == 0
    call = cached.snapcache("wasm", "add.wat", "--invoke", "add", "--", "2", "40", check=True)
    assert call.stdout == b"42\n"
    cached.snapcache("wasm", "copy.wat", "--in", "in", "--out", "out", check=True)
    assert cached.read("out/copy") == "through wasm\n"


def test_collection_keeps_records_until_they_are_forgotten(cached):
    assert cached.json("gc")["removed"]["records"] == 0
    assert_whole(cached)
    forgotten = cached.json("forget", "--", *BUILD)["forgotten"]
    assert len(forgotten) == 1
    others = [f"--record={name}" for name in record_ids(cached) if name not in forgotten]
    assert sorted(forgotten + cached.json("forget", *others)["forgotten"]) == record_ids(cached)
    assert cached.json("stats")["records"] == 0


def test_the_archive_is_imported(checkout):
    with open(FIXTURES / "export.snapcache", "rb") as archive:
        imported = checkout.json("import", "-", stdin=archive)
    assert (imported["records"], imported["snapshots"]) == (5, ["built"])
    assert_whole(checkout)


@pytest.mark.parametrize("remote", KEYS)
def test_a_remote_is_pulled(checkout, remote):
    env = KEYS[remote] | {"SNAPCACHE_REMOTE": f"{ROOT}/{remote}"}
    # `pull` takes only records that hold here, so this matches each kind of observation.
    assert sorted(checkout.json("pull", env=env)["records"]) == record_ids(checkout)
    assert checkout.json("pull", "--snapshot", "built", env=env)["snapshots"] == ["built"]
    assert_whole(checkout)


def test_records_that_do_not_hold_are_not_pulled(checkout):
    checkout.sh("touch listed/two; touch -d @1 newer; echo edited | tee lock >in/source")
    (pulled,) = checkout.json("pull", "--remote", f"{ROOT}/unsigned")["records"]
    assert checkout.json("show", pulled)["command"] == CALL


@pytest.mark.parametrize(("remote", "key"), [("unsigned", SIGNING_KEY), ("signed", "f" * 64)])
def test_signatures_are_checked(checkout, remote, key):
    pulled = checkout.json(
        "pull", "--remote", f"{ROOT}/{remote}", env={"SNAPCACHE_SIGNING_KEY": key}
    )
    assert (pulled["records"], len(pulled["refused"])) == ([], 5)


def test_records_are_pushed_under_the_same_names(cached):
    pushed = cached.json("push", "--remote", f"{ROOT}/signed", env=KEYS["signed"])
    assert (pushed["records"], sorted(pushed["already_there"])) == ([], record_ids(cached))
    (cached.root / "new").mkdir()
    cached.snapcache("push", "--remote", f"{ROOT}/new", check=True)
    assert entries(cached.root / "new") == entries(cached.root / "unsigned")
