"""Random file operations on each backend, in lockstep with a real folder."""

import errno
import os
import shutil
import stat
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import snapcache
from support.world import tree_of

NAMES = st.sampled_from("abc")
PATHS = st.one_of(NAMES, st.lists(NAMES, min_size=1, max_size=3).map("/".join))
# Wherever such a link is moved, it stays inside.
LINK_TEXTS = st.one_of(PATHS, st.sampled_from(["a/../b", "./c", "b/"]))
KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


def outcome(operation):
    try:
        return operation()
    except OSError as error:
        return errno.errorcode[error.errno]


def described(status):
    kind = KINDS[stat.S_IFMT(status.st_mode)]
    return kind, 0 if kind == "folder" else status.st_size, stat.S_IMODE(status.st_mode)


def plain_tree(folder):
    return {path: state[:2] for path, state in tree_of(folder).items()}


class Lockstep(RuleBasedStateMachine):
    def __init__(self, backend, parent):
        super().__init__()
        place = Path(tempfile.mkdtemp(dir=parent))
        self.real = place / "real"
        (self.real / "a/b").mkdir(parents=True)
        for path in ("a/a", "a/b/c", "b"):
            (self.real / path).write_text(f"first {path}")
        (self.real / "a/c").symlink_to("b")
        shutil.copytree(self.real, place / "start", symlinks=True)
        self.start = plain_tree(self.real)
        self.box = snapcache.open_sandbox(place / "start", backend=backend, name=place.name)
        self.parents = []

    def teardown(self):
        try:
            self.compare_everything()
        finally:
            self.box.close()
            for parent, _ in self.parents:
                parent.close()

    def both(self, ours, plain):
        assert outcome(lambda: ours(self.box.fs)) == outcome(plain)

    @rule(path=PATHS, data=st.binary(max_size=8), append=st.booleans())
    def write(self, path, data, append):
        def write_once():
            with open(self.real / path, "ab" if append else "wb") as file:
                file.write(data)

        def plain():
            try:
                write_once()
            except FileNotFoundError:
                (self.real / path).parent.mkdir(parents=True, exist_ok=True)
                write_once()

        self.both(lambda fs: fs.write(path, data, append=append), plain)

    @rule(path=PATHS, offset=st.integers(0, 10), size=st.integers(0, 10))
    def look(self, path, offset, size):
        real = self.real / path
        self.both(
            lambda fs: fs.read(path, offset=offset, size=size),
            lambda: real.read_bytes()[offset : offset + size],
        )
        self.both(lambda fs: fs.readdir(path), lambda: sorted(os.listdir(real)))
        self.both(lambda fs: fs.readlink(path), lambda: os.readlink(real))
        self.both(lambda fs: fs.exists(path), lambda: os.path.exists(real))
        self.both(lambda fs: (*vars(fs.stat(path)).values(),)[:3], lambda: described(real.stat()))
        self.both(lambda fs: (*vars(fs.lstat(path)).values(),)[:3], lambda: described(real.lstat()))

    @rule(path=PATHS, recursive=st.booleans())
    def mkdir(self, path, recursive):
        self.both(
            lambda fs: fs.mkdir(path, recursive=recursive),
            lambda: (self.real / path).mkdir(parents=recursive, exist_ok=recursive),
        )

    @rule(path=PATHS, recursive=st.booleans())
    def rm(self, path, recursive):
        def plain():
            if not stat.S_ISDIR((self.real / path).lstat().st_mode):
                os.unlink(self.real / path)
            else:
                (shutil.rmtree if recursive else os.rmdir)((self.real / path).resolve())

        self.both(lambda fs: fs.rm(path, recursive=recursive), plain)

    @rule(old=PATHS, new=PATHS)
    def rename(self, old, new):
        self.both(
            lambda fs: fs.rename(old, new),
            lambda: os.rename(self.real / old, self.real / new),
        )

    @rule(text=LINK_TEXTS, path=PATHS)
    def symlink(self, text, path):
        self.both(lambda fs: fs.symlink(text, path), lambda: os.symlink(text, self.real / path))

    @rule(path=PATHS, mode=st.sampled_from([0o700, 0o750, 0o755]))
    def chmod(self, path, mode):
        self.both(lambda fs: fs.chmod(path, mode), lambda: os.chmod(self.real / path, mode))

    @rule(chance=st.integers(0, 5))
    def sometimes_move_on(self, chance):
        """To the same sandbox woken, or to a fork, whose parent must then stay as it is."""
        if chance == 4 and self.box.name:
            self.box.close()
            self.box = snapcache.attach_sandbox(self.box.name)
        elif chance >= 4 and len(self.parents) < 3:
            self.parents.append((self.box, plain_tree(self.real)))
            self.box = self.box.fork()

    def compare_everything(self):
        now = plain_tree(self.real)
        assert tree_in(self.box.fs) == now
        differing = {
            path: "added" if path not in self.start else "modified" if path in now else "deleted"
            for path in now.keys() | self.start.keys()
            if now.get(path) != self.start.get(path)
        }
        assert [(change.path, change.kind) for change in self.box.changes()] == [
            (path, kind)
            for path, kind in sorted(differing.items())
            if kind == "modified" or not any(other.startswith(f"{path}/") for other in differing)
        ]
        for parent, then in self.parents:
            assert tree_in(parent.fs) == then


def tree_in(fs, folder=""):
    formats, found = {kind: bits for bits, kind in KINDS.items()}, {}
    for path in (folder + name for name in fs.readdir(f"/{folder}")):
        status = fs.lstat(path)
        read = {"file": fs.read, "link": fs.readlink, "folder": lambda _: None}[status.kind]
        found[path] = (stat.filemode(formats[status.kind] | status.mode), read(path))
        if status.kind == "folder":
            found |= tree_in(fs, f"{path}/")
    return found


def test_file_operations_equal_those_of_a_real_folder(backend, world):
    examples = {"memory": 40, "native": 15}.get(backend, 8)
    run_state_machine_as_test(
        seed(7)(lambda: Lockstep(backend, world.root)),
        settings=settings(
            max_examples=examples,
            stateful_step_count=50,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
