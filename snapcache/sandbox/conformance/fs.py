"""File operations."""

from __future__ import annotations

import time

from snapcache.sandbox.conformance.trial import Trial, fails, same
from snapcache.sandbox.providers.contents import PIECE_SIZE


def check_write_and_read_back(trial: Trial) -> None:
    fs = trial.fs
    same(fs.read("src/a.txt"), b"a\n")
    for data in (b"", bytes(range(256)), b"0123456789" * 600_000):
        fs.write("data", data)
        same(fs.read("data"), data)
    for name in ("with space", "-dash", "naïve ✓", "line\nbreak", "\udcff"):
        fs.write(name, "grüß\r\n")
        same((fs.read_text(name), name in fs.readdir()), ("grüß\r\n", True))


def check_overwrite_and_append(trial: Trial) -> None:
    fs = trial.fs
    fs.chmod("top.txt", 0o750)
    fs.write("top.txt", "t")
    same((fs.read("top.txt"), fs.stat("top.txt").mode), (b"t", 0o750))
    for path in ("src/a.txt", "new.txt"):
        fs.write(path, "1", append=True)
        fs.write(path, "2", append=True)
    same((fs.read("src/a.txt"), fs.read("new.txt")), (b"a\n12", b"12"))


def check_write_makes_parents(trial: Trial) -> None:
    fs = trial.fs
    fs.write("x/y/z.txt", "z")
    same((fs.stat("x/y").kind, fs.read("x/y/z.txt")), ("folder", b"z"))
    fails("ENOTDIR", fs.write, "top.txt/below", b"")
    fails("EISDIR", fs.write, "src", b"")


def check_read_errors(trial: Trial) -> None:
    fs = trial.fs
    fs.symlink("loop", "loop")
    for code, path in (
        ("ENOENT", "missing"),
        ("ENOENT", "missing/below"),
        ("ENOENT", ""),
        ("EISDIR", "src"),
        ("ENOTDIR", "top.txt/below"),
        ("ELOOP", "loop"),
        ("ENAMETOOLONG", "n" * 256),
    ):
        fails(code, fs.read, path)
        fails(code, fs.lines, path)


def check_byte_ranges(trial: Trial) -> None:
    fs = trial.fs
    fs.write("digits", "0123456789")
    for offset, size, expected in (
        (0, 3, b"012"),
        (7, None, b"789"),
        (8, 100, b"89"),
        (4, 0, b""),
        (10, 1, b""),
        (1 << 70, 1, b""),
    ):
        same(fs.read("digits", offset=offset, size=size), expected)


def check_lines_and_their_ends(trial: Trial) -> None:
    for content, expected in (
        (b"", []),
        (b"\n", [""]),
        (b"a\nb\n", ["a", "b"]),
        (b"a\r\n\r\nb\r\n", ["a", "", "b"]),
        (b"a\nno last newline", ["a", "no last newline"]),
        (b"a\rb\x0cc\n", ["a\rb\x0cc"]),
        (b"\xef\xbb\xbfmarked\n\xff\n", ["marked", "\ufffd"]),
    ):
        trial.fs.write("text", content)
        same(list(trial.fs.lines("text")), expected)


def check_a_very_long_line(trial: Trial) -> None:
    long = "x" * (3 * PIECE_SIZE + 1)
    trial.fs.write("text", f"first\n{long}\nlast")
    same(list(trial.fs.lines("text")), ["first", long, "last"])


def check_lines_across_the_edge_of_a_buffer(trial: Trial) -> None:
    for before_edge in range(1, 7):
        line = "x" * (PIECE_SIZE - before_edge) + "🙂"
        trial.fs.write("text", f"{line}\r\nnext")
        same(list(trial.fs.lines("text")), [line, "next"])


def check_stat(trial: Trial) -> None:
    fs = trial.fs
    fs.write("new", "12345")
    fs.chmod("new", 0o640)
    found = fs.stat("new")
    same((found.kind, found.size, found.mode), ("file", 5, 0o640))
    same(abs(found.mtime_ns / 1e9 - time.time()) < 600, True)
    same(fs.stat("top.txt").mtime_ns, (trial.folder / "top.txt").stat().st_mtime_ns)
    same((fs.stat("src").kind, fs.stat("/").kind), ("folder", "folder"))
    fails("ENOENT", fs.stat, "missing")


def check_stat_and_lstat_with_links(trial: Trial) -> None:
    fs = trial.fs
    fs.symlink("src/a.txt", "to-file")
    fs.symlink("src", "to-folder")
    fs.symlink("nowhere", "dangling")
    same((fs.stat("to-file").kind, fs.stat("to-file").size), ("file", 2))
    same((fs.lstat("to-file").kind, fs.lstat("to-file").size), ("link", 9))
    same((fs.stat("to-folder").kind, fs.lstat("to-folder/a.txt").kind), ("folder", "file"))
    same((fs.lstat("dangling").kind, fs.readlink("dangling")), ("link", "nowhere"))
    fails("ENOENT", fs.stat, "dangling")
    fails("EINVAL", fs.readlink, "top.txt")
    fails("EEXIST", fs.symlink, "src", "dangling")
    fs.write("dangling", "made")
    same((fs.read("nowhere"), fs.lstat("dangling").kind), (b"made", "link"))


def check_readdir(trial: Trial) -> None:
    fs = trial.fs
    fs.write("src/.hidden", "")
    fs.mkdir("empty")
    same((fs.readdir("src"), fs.readdir("empty")), ([".hidden", "a.txt", "deep"], []))
    same(fs.readdir(), ["empty", "probe.wat", "src", "top.txt"])
    fails("ENOTDIR", fs.readdir, "top.txt")
    fails("ENOENT", fs.readdir, "missing")


def check_exists(trial: Trial) -> None:
    trial.fs.symlink("nowhere", "dangling")
    paths = ("top.txt", "src", "/", "missing", "top.txt/below", "dangling")
    same([path for path in paths if trial.fs.exists(path)], ["top.txt", "src", "/"])


def check_mkdir(trial: Trial) -> None:
    fs = trial.fs
    fails("ENOENT", fs.mkdir, "x/y")
    same(fs.exists("x"), False)
    for _ in range(2):
        fs.mkdir("x/y", recursive=True)
    fs.mkdir("x/y/z")
    same(fs.readdir("x/y"), ["z"])
    fails("EEXIST", fs.mkdir, "x")
    fails("EEXIST", lambda path: fs.mkdir(path, recursive=True), "top.txt")


def check_rm(trial: Trial) -> None:
    fs = trial.fs
    fails("ENOENT", fs.rm, "missing")
    fails("ENOENT", lambda path: fs.rm(path, recursive=True), "missing")
    fails("ENOTEMPTY", fs.rm, "src")
    fails("EBUSY", lambda path: fs.rm(path, recursive=True), "/")
    fs.symlink("src", "link")
    fs.rm("link", recursive=True)
    fs.rm("top.txt")
    same((fs.readdir(), fs.readdir("src")), (["probe.wat", "src"], ["a.txt", "deep"]))
    fs.rm("src", recursive=True)
    fs.mkdir("src")
    same(fs.readdir("src"), [])
    fs.rm("src")
    same(fs.readdir(), ["probe.wat"])


def check_rename(trial: Trial) -> None:
    fs = trial.fs
    fs.mkdir("empty")
    fails("ENOENT", fs.rename, "missing", "other")
    fails("ENOENT", fs.rename, "top.txt", "missing/other")
    fails("EISDIR", fs.rename, "top.txt", "empty")
    fails("ENOTDIR", fs.rename, "src", "top.txt")
    fails("ENOTEMPTY", fs.rename, "empty", "src")
    fails("EINVAL", fs.rename, "src", "src/deep/inside")
    fs.rename("top.txt", "src/a.txt")
    fs.rename("src", "empty")
    same(fs.readdir(), ["empty", "probe.wat"])
    same((fs.read("empty/a.txt"), fs.read("empty/deep/b.txt")), (b"top\n", b"b\n"))
