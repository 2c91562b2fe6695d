"""What a path means."""

from __future__ import annotations

from pathlib import PurePath

from snapcache.sandbox.conformance.trial import Trial, fails, same


def check_relative_to_the_working_directory(trial: Trial) -> None:
    box = trial.open(cwd="src")
    same((box.fs.read("a.txt"), box.fs.read("/top.txt")), (b"a\n", b"top\n"))
    box.fs.write(PurePath("deep", "new"), "new")
    same((box.fs.read("/src/deep/new"), box.fs.readdir()), (b"new", ["a.txt", "deep"]))
    same(box.exec(["../probe.wat", "read", "a.txt"]).stdout, b"a\n")
    same(box.exec(["/probe.wat", "read", "new"], cwd="deep").stdout, b"new")


def check_dots_are_normalised(trial: Trial) -> None:
    trial.fs.symlink("src/deep", "link")
    for path in ("./src//deep/../../top.txt", "missing/../top.txt", "link/../top.txt"):
        same(trial.fs.read(path), b"top\n")


def check_dots_stop_at_the_root(trial: Trial) -> None:
    (trial.place / "outside.txt").write_text("outside")
    same(trial.fs.read("../../../top.txt"), b"top\n")
    fails("ENOENT", trial.fs.read, "../outside.txt")
    trial.fs.write("/../outside.txt", "inside")
    same(trial.fs.read("outside.txt"), b"inside")
    same((trial.place / "outside.txt").read_text(), "outside")


def check_links_lead_where_they_would_for_a_command(trial: Trial) -> None:
    fs = trial.fs
    fs.symlink("../a.txt", "src/deep/relative")
    fs.symlink("src/deep", "shortcut")
    fs.symlink(PurePath(trial.box.root, "top.txt"), "src/absolute")
    same((fs.read("shortcut/relative"), fs.read("src/absolute")), (b"a\n", b"top\n"))


def check_no_link_leads_outside(trial: Trial) -> None:
    outside = trial.place / "outside.txt"
    outside.write_text("outside")
    trial.fs.symlink("../outside.txt", "relative")
    trial.fs.symlink(outside, "absolute")
    fails("EACCES", trial.fs.write, "relative", "changed")
    # Where the root is `/`, every absolute path is inside.
    fails("ENOENT" if trial.box.root == "/" else "EACCES", trial.fs.read, "absolute")
    same(outside.read_text(), "outside")
