"""Changes, snapshots, forks and names."""

from __future__ import annotations

from snapcache.errors import NotFoundError, UsageError
from snapcache.sandbox.conformance.trial import Trial, edit, raises, same
from snapcache.sandbox.handle import Sandbox, list_sandboxes, remove_sandbox, remove_snapshot
from snapcache.sandbox.results import Timing

_EDITS = [
    ("added", "link"),
    ("added", "new/tool"),
    ("modified", "src/a.txt"),
    ("deleted", "src/deep/b.txt"),
]


def check_changes(trial: Trial) -> None:
    box = trial.box
    same(box.changes(), [])
    box.fs.write("top.txt", "top\n")
    box.fs.write("passing/file", "")
    box.fs.rm("passing", recursive=True)
    same(box.changes(), [])
    edit(box)
    same(_changes(box), _EDITS)


def check_changes_of_mode_and_kind(trial: Trial) -> None:
    box = trial.box
    box.fs.chmod("probe.wat", 0o700)
    box.fs.rm("top.txt")
    box.fs.mkdir("top.txt")
    box.fs.rm("src/deep", recursive=True)
    box.fs.write("src/deep", "")
    expected = [("modified", path) for path in ("probe.wat", "src/deep", "top.txt")]
    same(_changes(box), [*expected[:2], ("deleted", "src/deep/b.txt"), expected[2]])


def check_snapshot(trial: Trial) -> None:
    edit(trial.box)
    name = trial.box.snapshot()
    trial.fs.write("top.txt", "later")
    for _ in range(2):
        box = trial.open(snapshot=name)
        _check_is_edited(box)
        same(box.changes(), [])
        box.fs.write("top.txt", "private")
        same(_changes(box), [("modified", "top.txt")])
    remove_snapshot(name, snapcache_dir=trial.snapcache_dir)
    same(box.fs.read("src/a.txt"), b"edited")
    with raises(NotFoundError):
        trial.open(snapshot=name)
    with raises(NotFoundError):
        remove_snapshot(name, snapcache_dir=trial.snapcache_dir)


def check_an_empty_sandbox(trial: Trial) -> None:
    box = trial.open(folder=None)
    same(box.fs.readdir(), [])
    box.fs.write("file", "")
    same(_changes(box), [("added", "file")])


def check_fork(trial: Trial) -> None:
    parent = trial.box
    edit(parent)
    child = trial.owning(parent.fork())
    _check_is_edited(child)
    same((child.backend, child.name, _changes(child)), (trial.backend, None, _EDITS))
    child.fs.write("new/tool", " by the child", append=True)
    parent.fs.write("src/a.txt", " by the parent", append=True)
    parent.fs.rm("top.txt")
    same(parent.fs.read("new/tool"), b"tool")
    parent.close()
    grandchild = trial.owning(child.fork())
    for box in (child, grandchild):
        found = [box.fs.read(path) for path in ("new/tool", "src/a.txt", "top.txt")]
        same(found, [b"tool by the child", b"edited", b"top\n"])


def check_persist_and_reattach(trial: Trial) -> None:
    with trial.open(name="lasting") as box:
        edit(box)
    with trial.attach("lasting") as woken:
        _check_is_edited(woken)
        same((woken.backend, woken.name, _changes(woken)), (trial.backend, "lasting", _EDITS))
        woken.exec(["probe.wat", "write", "second"], stdin="visit")
    same(trial.attach("lasting").fs.read("second"), b"visit")


def check_a_named_fork_outlives_its_parent(trial: Trial) -> None:
    edit(trial.box)
    trial.box.fork("heir").close()
    trial.box.close()
    heir = trial.attach("heir")
    _check_is_edited(heir)
    same(_changes(heir), _EDITS)


def check_names(trial: Trial) -> None:
    def listed() -> list[str]:
        return list_sandboxes(snapcache_dir=trial.snapcache_dir)

    before = listed()
    trial.open(name="named").close()
    trial.open()
    same(listed(), sorted([*before, "named"]))
    with raises(UsageError):
        trial.open(name="named")
    remove_sandbox("named", snapcache_dir=trial.snapcache_dir)
    same((listed(), (trial.folder / "top.txt").read_text()), (before, "top\n"))
    with raises(NotFoundError):
        trial.attach("named")


def check_close(trial: Trial) -> None:
    trial.box.close()
    trial.box.close()
    with raises(UsageError):
        trial.fs.read("top.txt")
    with raises(UsageError):
        trial.box.exec(["probe.wat", "streams"])


def check_create_and_wake_are_reported_once_each(trial: Trial) -> None:
    timings: list[Timing] = []
    with trial.open(name="timed", on_timing=timings.append) as box:
        box.exec(["probe.wat", "streams"])
    with trial.attach("timed", on_timing=timings.append) as box:
        box.exec(["probe.wat", "streams"])
        box.fork().close()
    same([timing.event for timing in timings], ["create", "wake", "create"])
    same(all(timing.seconds > 0 for timing in timings), True)


def _check_is_edited(box: Sandbox) -> None:
    fs = box.fs
    same(fs.readdir(), ["link", "new", "probe.wat", "src", "top.txt"])
    same((fs.readdir("src"), fs.read("src/a.txt")), (["a.txt"], b"edited"))
    same((fs.readlink("link"), fs.stat("link").mode), ("new/tool", 0o755))
    same((fs.read("link"), fs.read("top.txt")), (b"tool", b"top\n"))


def _changes(box: Sandbox) -> list[tuple[str, str]]:
    return [(change.kind, change.path) for change in box.changes()]
