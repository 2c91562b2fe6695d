"""Real programs in a sandbox, beside the plain command."""

import subprocess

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


def test_a_c_program_does_in_wasm_what_it_does_natively(backend, world, open_box):
    need("clang")
    source, plain = FIXTURES / "steps.c", world.root / "plain"
    build = ["clang", "--target=wasm32-wasi", "-O1", source, "-o", world.work / "steps.wasm"]
    if subprocess.run(build, capture_output=True, check=False).returncode:
        lacking("clang can't build for WASI; install lld and wasi-libc")
    world.call("clang", source, "-o", world.root / "steps", check=True)
    world.write(dict.fromkeys(("kept", "tool", "gone", "remade", "folder/inner/file"), "first"))
    world.sh("ln -s kept link; chmod 700 tool remade; cp -a . ../plain")
    expected = world.call(world.root / "steps", *step_words(*STEPS), cwd=plain)

    box = open_box(backend)
    result = box.exec(["steps.wasm", *step_words(*STEPS)])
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
