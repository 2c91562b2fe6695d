"""Real programs in a sandbox, beside the plain command."""

import pytest

import snapcache
from support.installs import install_project
from support.tools import lacking, need
from support.wasm import FIXTURES, step_words
from support.world import need_overlay, tree_of

STEPS = (
    *("append kept more", "patch tool X", "rename folder moved", "write moved/inner/new text"),
    *("unlink gone", "mkdir gone", "unlink link", "symlink link moved", "rename tool script"),
    *("unlink remade", "write remade again", "list moved", "read link/inner/file", "exit 3"),
)


@pytest.fixture
def steps(world):
    """The argv that takes those steps in a sandbox over the workspace."""
    need("clang")
    build = ["clang", "--target=wasm32-wasi", "-O1", FIXTURES / "steps.c", "-o", "steps.wasm"]
    if world.call(*build).returncode:
        lacking("clang can't build for WASI; install lld and wasi-libc")
    return lambda *script: ["steps.wasm", *step_words(*script)]


def test_a_c_program_does_in_wasm_what_it_does_natively(backend, world, open_box, steps):
    source, plain = FIXTURES / "steps.c", world.root / "plain"
    world.call("clang", source, "-o", world.root / "steps", check=True)
    world.write(dict.fromkeys(("kept", "tool", "gone", "remade", "folder/inner/file"), "first"))
    world.sh("ln -s kept link; chmod 700 tool remade; cp -a . ../plain")
    expected = world.call(world.root / "steps", *step_words(*STEPS), cwd=plain)

    box = open_box(backend)
    result = box.exec(steps(*STEPS))
    assert (result.exit_code, result.stdout) == (3, expected.stdout)
    world.snapcache("snapshot", "restore", box.snapshot(), str(world.root / "out"), check=True)
    assert tree_of(world.root / "out") == tree_of(plain)


def test_an_npm_install_serves_forks_and_snapshots(world, monkeypatch):
    need_overlay()
    project = install_project(world, "npm")
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    before = tree_of(world.work)
    with snapcache.open_sandbox(world.work) as base:
        installed = base.exec(project.setup)
        assert installed.exit_code == 0, installed.stderr
        with base.fork() as twin, snapcache.open_sandbox(snapshot=base.snapshot()) as thawed:
            base.fs.rm("node_modules", recursive=True)
            assert base.exec(project.check).exit_code != 0
            for box in (twin, thawed):
                assert project.prints in box.exec(project.check).stdout.decode()
    assert tree_of(world.work) == before


def test_a_move_that_fails_in_part_loses_no_file(world, open_box, steps):
    world.sh("mkdir d; echo precious > d/kept; mkfifo d/pipe")
    with pytest.raises(snapcache.SnapcacheError):
        open_box("native").exec(steps("rename d e"))
    assert world.read("e/kept") == "precious\n"


def test_a_file_that_is_moved_over_a_hard_link_spares_its_twin(world, open_box, steps):
    world.sh("echo new > a; echo old > b; ln b twin")
    open_box("native").exec(steps("rename a b"))
    assert (world.read("b"), world.read("twin")) == ("new\n", "old\n")
