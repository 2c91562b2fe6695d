"""Installed outside the checkout, in each usual way, it does its main job."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from support.tools import need
from support.world import REPOSITORY, World, need_overlay, tree_of

NEWEST_PYTHON = "python3.14"
# Root's own Python may be unreadable to others.
PYTHON = "/usr/bin/python3" if os.geteuid() == 0 else sys.executable


@pytest.fixture(scope="module")
def sources():
    """{"wheel": a path, "git": a URL}, made from the working tree where anyone can read them."""
    need("git")
    with tempfile.TemporaryDirectory(prefix="snapcache-test-dist-") as made:
        folder = Path(made)
        folder.chmod(0o755)
        clone = folder / "clone"
        for name in ("snapcache", "store", "scripts"):
            shutil.copytree(REPOSITORY / name, clone / name, ignore=shutil.ignore_patterns("*.pyc"))
        for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
            shutil.copy(REPOSITORY / name, clone)
        commit = "git init -q && git add -A && git -c user.name=t -c user.email=t@t commit -qm t"
        subprocess.run(commit, shell=True, cwd=clone, check=True)
        # Through the source archive, as a release would be.
        subprocess.run(["uv", "build", "-q", "--out-dir", folder, clone], check=True)
        shutil.copy(shutil.which("uv"), folder)
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", "nobody", clone], check=True)
        yield {
            "wheel": str(next(folder.glob("*.whl"))),
            "git": f"git+file://localhost{clone}",
            "uv": str(folder / "uv"),
        }


def test_the_wheel_is_pure_and_holds_both_packages_and_nothing_else(sources):
    assert sources["wheel"].endswith("-py3-none-any.whl")
    with zipfile.ZipFile(sources["wheel"]) as wheel:
        names = wheel.namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"snapcache", "snapcache_store"}
    assert {"snapcache/py.typed", "snapcache_store/py.typed"} <= set(names)


def does_its_main_job(world):
    need_overlay()
    world.write({"in": "1", "add.wat": (REPOSITORY / "examples/wasm/add.wat").read_text()})
    assert world.snapcache("--version").stdout.startswith(b"snapcache ")
    assert [world.run("cat in in >out; seq 999").outcome for _ in range(2)] == ["miss", "hit"]
    setup = ("--setup", "mkdir node_modules; cp in node_modules")
    for outcome in ("miss", "hit"):
        forked = world.reported("fork", *setup, "--", "cat", "node_modules/in")
        assert (forked.outcome, forked.stdout) == (outcome, b"1")
    world.snapcache("verify", "--", "sh", "-c", "cat in in >out", check=True)
    assert world.snapcache("wasm", "add.wat", "--invoke", "add", "--", "2", "40").stdout == b"42\n"


def rebuilds_a_c_project_over_subtasks(world):
    need("make", "cc")
    names = ("Makefile", "main.c", "sieve.c", "sieve.h")
    files = {name: (REPOSITORY / "examples/c" / name).read_text() for name in names}
    edited = files | {"main.c": files["main.c"].replace("below", "under")}
    for version, hits in ((files, 0), (edited, 1)):
        world.write({f"cached/{name}": text for name, text in version.items()})
        world.sh("make clean", cwd="cached")
        built = world.reported("run", "--", "make", cwd="cached")
        assert built.report["subtasks"] == {"hit": hits, "miss": 3 - hits, "uncached": 0}
    world.write({f"plain/{name}": text for name, text in edited.items()})
    assert built.stdout.decode() == world.sh("make", cwd="plain")
    assert tree_of(world.work / "cached") == tree_of(world.work / "plain")


@pytest.mark.parametrize(
    ("installer", "source"), [("pip", "wheel"), ("pipx", "git"), ("uv", "wheel"), ("uv", "git")]
)
def test_an_ordinary_user_installs_it(sources, installer, source):
    world = World(user="nobody" if os.geteuid() == 0 else None)
    try:
        home, source = world.root, sources[source]
        if installer == "pip":
            script = f"{PYTHON} -m venv {home} && {home}/bin/pip install -q {source}"
        elif installer == "pipx":
            need("pipx")
            script = f"PIPX_HOME={home}/pipx PIPX_BIN_DIR={home}/bin pipx install {source}"
        else:
            script = f"{sources['uv']} tool install -q --python {PYTHON} {source}"
        world.sh(script, env={"UV_TOOL_DIR": f"{home}/tools", "UV_TOOL_BIN_DIR": f"{home}/bin"})
        world.program = f"{home}/bin/snapcache"
        does_its_main_job(world)
        without_extra = world.snapcache("serve", "--listen", "127.0.0.1:0")
        assert (without_extra.returncode, b"[team]" in without_extra.stderr) == (125, True)
        if installer == "uv":  # once for the wheel, and once for the URL
            rebuilds_a_c_project_over_subtasks(world)
    finally:
        world.close()


def test_the_newest_python(sources, world):
    need(NEWEST_PYTHON)
    place = world.root / "venv"
    world.sh(f"uv venv -q --python {os.path.realpath(shutil.which(NEWEST_PYTHON))} {place}")
    world.sh(f"uv pip install -q --compile-bytecode --python {place} '{sources['wheel']}[team]'")
    world.program = str(place / "bin/snapcache")
    world.env["PYTHONWARNINGS"] = "error::DeprecationWarning"
    does_its_main_job(world)
