"""Checkpoints, patches, writing back, and frozen sandboxes."""

from __future__ import annotations

from snapcache.errors import NotFoundError, UsageError
from snapcache.sandbox.conformance.trial import (
    PATIENCE_SECONDS,
    Trial,
    edit,
    native,
    raises,
    same,
)
from snapcache.sandbox.errors import ConflictError
from snapcache.sandbox.files import Files

_PATCH = b"""\
diff --git a/src/a.txt b/src/a.txt
index 78981922613b2afb6025042ff6bd878ac1994e85..422c2b7ab3b3c668038da977e4e93a5fc623169c 100644
--- a/src/a.txt
+++ b/src/a.txt
@@ -1,1 +1,2 @@
 a
+b
"""


def check_restore_in_any_order(trial: Trial) -> None:
    box, fs = trial.box, trial.fs
    marks = [(box.checkpoint(), _contents(fs))]
    edit(box)
    marks.append((box.checkpoint(), _contents(fs)))
    fs.rm("src", recursive=True)
    fs.write("src", "now a file")
    fs.rm("top.txt")
    fs.write("top.txt/inner", "")
    fs.chmod("probe.wat", 0o600)
    marks.append((box.checkpoint(), _contents(fs)))
    for number in (1, 0, 2, 2, 0, 1, 0):
        fs.write("passing/file", "")
        box.restore(marks[number][0])
        same(_contents(fs), marks[number][1])
    same(box.changes(), [])


def check_a_mark_lasts_with_its_sandbox_and_is_no_other_ones(trial: Trial) -> None:
    with trial.open(name="marked") as box:
        box.fs.write("top.txt", "marked")
        mark = box.checkpoint()
        box.fs.rm("top.txt")
    woken = trial.attach("marked")
    woken.restore(mark)
    same(woken.fs.read("top.txt"), b"marked")
    with raises(NotFoundError):
        trial.box.restore(mark)


@native
def check_a_running_command_sees_a_restore(trial: Trial) -> None:
    mark = trial.box.checkpoint()
    trial.fs.write("src/a.txt", "edited")
    process = trial.box.spawn("until [ -e go ]; do sleep 0.01; done; cat a.txt", cwd="src")
    trial.box.restore(mark)
    trial.fs.write("src/go", "")
    same((process.wait(PATIENCE_SECONDS), process.stdout.read()), (0, b"a\n"))


def check_diff(trial: Trial) -> None:
    same(trial.box.diff(), b"")
    trial.fs.write("src/a.txt", "b\n", append=True)
    trial.fs.write("other", "")
    same(trial.box.diff(["src"]), _PATCH)
    same(trial.box.diff().count(b"diff --git"), 2)


def check_apply(trial: Trial) -> None:
    box, folder = trial.box, trial.folder
    mark = box.checkpoint()
    edit(box)
    (folder / "top.txt").write_text("the host's")
    box.apply()
    same([(folder / path).read_text() for path in ("src/a.txt", "link")], ["edited", "tool"])
    same(((folder / "top.txt").read_text(), (folder / "src/deep").exists()), ("the host's", False))
    same(((folder / "new/tool").stat().st_mode & 0o777, box.changes()), (0o755, []))
    box.restore(mark)
    box.apply()
    same([(folder / path).read_text() for path in ("src/a.txt", "src/deep/b.txt")], ["a\n", "b\n"])
    same((folder / "new").exists(), False)


def check_apply_keeps_a_newer_edit(trial: Trial) -> None:
    box, folder = trial.open(frozen=True), trial.folder
    box.fs.write("top.txt", "the sandbox's")
    box.fs.write("other", "")
    (folder / "top.txt").write_text("the host's")
    with raises(ConflictError) as caught:
        box.apply()
    same((caught[0].paths, (folder / "other").exists()), (["top.txt"], True))
    versions = sorted(path.read_text() for path in folder.glob("top.txt*"))
    same(
        (versions, (folder / "top.txt").read_text()), (["the host's", "the sandbox's"], versions[0])
    )


def check_apply_needs_a_folder(trial: Trial) -> None:
    with raises(UsageError):
        trial.open(folder=None).apply()


def check_frozen(trial: Trial) -> None:
    box = trial.open(frozen=True)
    (trial.folder / "later.txt").touch()
    (trial.folder / "src/a.txt").write_text("later")
    (trial.folder / "src/deep/b.txt").unlink()
    for each in (box, trial.owning(box.fork())):
        found = [each.fs.read(path) for path in ("src/a.txt", "src/deep/b.txt")]
        same((found, each.fs.exists("later.txt"), each.changes()), ([b"a\n", b"b\n"], False, []))


def _contents(fs: Files, folder: str = "") -> dict[str, object]:
    found: dict[str, object] = {}
    for path in (f"{folder}/{name}" for name in fs.readdir(folder or "/")):
        about = fs.lstat(path)
        if about.kind == "folder":
            found[path] = about.mode, _contents(fs, path)
        else:
            found[path] = fs.readlink(path) if about.kind == "link" else (about.mode, fs.read(path))
    return found
