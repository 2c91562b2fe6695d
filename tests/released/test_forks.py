"""The release's named forks and sandboxes open with all their changes."""

import pytest

from released.neutral import ROOT
from support.world import tree_of

FILE, FOLDER, LINK = "-rw-r--r--", "drwxr-xr-x", "lrwxrwxrwx"
EDITED = {
    "added": (FILE, b"added\n"),
    "changed": (FILE, b"changed\nagain\n"),
    "kept": (FILE, b"kept\n"),
    "link": (LINK, "kept"),
    "lock": (FILE, b"lock\n"),
    "replaced": (FOLDER, None),
    "replaced/new": (FILE, b"new\n"),
    "script": ("-rwxr-xr-x", b"script\n"),
    "snapcache.toml": (FILE, b""),
}
INSTALLED = {
    "node_modules": (FOLDER, None),
    "node_modules/alias": (LINK, "package"),
    "node_modules/package": (FILE, b"an installed package\n"),
}
CHANGES = [
    ("added", "added"),
    ("modified", "changed"),
    ("deleted", "deleted"),
    ("added", "link"),
    ("deleted", "removed/old"),
    ("added", "replaced/new"),
    ("deleted", "replaced/old"),
    ("modified", "script"),
]
# `fork` and `from` were made by the command line, with a setup and from a snapshot; `box` and
# `based` by the API, over a folder and from a snapshot.
FORKS = [
    f"{start}-{backend}"
    for start in ("based", "box", "fork", "from")
    for backend in ("copy", "overlay")
]
SANDBOXES = sorted([*FORKS, "based-memory", "based-native", "box-memory", "box-native"])


def content(folder):
    return {path: found[:2] for path, found in tree_of(folder).items()}


def shown_by(name):
    return EDITED | INSTALLED if name.startswith("fork-") else EDITED


@pytest.fixture
def forked(neutral):
    neutral.unpack("forks")
    return neutral


def test_forks_are_listed(forked):
    listed = {
        fork["name"]: (fork["backend"], fork["setup"], fork["snapshot"], fork["workspace"])
        for fork in forked.json("forks list")
    }
    assert list(listed) == FORKS
    for backend in ("copy", "overlay"):
        assert listed[f"fork-{backend}"] == (backend, ["install"], None, f"{ROOT}/work")
        assert listed[f"from-{backend}"] == (backend, [], "base", f"{ROOT}/work")
        assert listed[f"box-{backend}"] == (backend, [], None, f"{ROOT}/work")
        assert listed[f"based-{backend}"][:3] == (backend, [], "base")


@pytest.mark.parametrize("name", ["fork-copy", "fork-overlay", "from-copy", "from-overlay"])
def test_a_command_runs_in_a_fork(forked, name):
    assert [(one["change"], one["path"]) for one in forked.json("forks diff", name)] == CHANGES
    archive = forked.snapcache("fork", "--name", name, "--", "tar", "-c", ".", check=True).stdout
    forked.sh("mkdir ../seen && tar -xp -C ../seen", input=archive)
    assert content(forked.root / "seen") == shown_by(name)


@pytest.mark.parametrize("name", ["fork-copy", "fork-overlay"])
def test_a_fork_is_applied(forked, name):
    forked.redate_fork(name)
    forked.snapcache("forks", "apply", name, check=True)
    assert content(forked.work) == EDITED
    assert forked.json("forks diff", name) == []


@pytest.mark.parametrize("name", ["fork-copy", "fork-overlay"])
def test_a_later_edit_is_a_conflict(forked, name):
    forked.redate_fork(name)
    forked.write({"changed": "mine\n"})
    assert forked.snapcache("forks", "apply", name).returncode == 125
    assert forked.read("changed") == "mine\n"
    assert forked.read("changed.snapcache-conflict") == "changed\nagain\n"


def test_every_sandbox_outlasts_collection_and_wakes(forked):
    forked.snapcache("snapshot", "rm", "base", check=True)
    forked.snapcache("gc", "--max-size", "0", check=True)
    assert forked.json("fsck")["problems"] == []
    woken = forked.python("""
import stat

KINDS = {"file": stat.S_IFREG, "folder": stat.S_IFDIR, "link": stat.S_IFLNK}

def walk(fs, prefix=""):
    for path in (prefix + name for name in fs.readdir(prefix or ".")):
        found = fs.lstat(path)
        read = {"file": fs.read, "link": fs.readlink}.get(found.kind)
        yield path, (stat.filemode(KINDS[found.kind] | found.mode), read and read(path))
        if found.kind == "folder":
            yield from walk(fs, path + "/")

woken = {}
for name in snapcache.list_sandboxes():
    with snapcache.attach_sandbox(name) as box:
        changes = [(change.kind, change.path) for change in box.changes()]
        said = box.exec("cat link").stdout if box.traits.native_commands else None
        woken[name] = (box.backend, changes, dict(walk(box.fs)), said)
print(woken)
""")
    expected = {
        name: (name.split("-")[1], CHANGES, shown_by(name), None if "memory" in name else b"kept\n")
        for name in SANDBOXES
    }
    assert woken == expected


def test_sandboxes_are_forked_and_saved(forked):
    names = ["box-memory", "box-native", "fork-copy", "fork-overlay"]
    changes = forked.python(f"""
changes = []
for name in {names}:
    with snapcache.attach_sandbox(name) as box, box.fork() as twin:
        changes.append([(change.kind, change.path) for change in twin.changes()])
        twin.snapshot(name)
print(changes)
""")
    assert changes == [CHANGES] * len(names)
    for name in names:
        forked.snapcache("snapshot", "restore", name, f"../{name}", check=True)
        assert content(forked.root / name) == shown_by(name)
