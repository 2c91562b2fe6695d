"""An extended attribute is kept, or its loss is said."""

import os
import sys

import pytest

from support.tools import lacking

CODE = 'import os, sys; [os.setxattr(path, "user.k", b"v") for path in sys.argv[1:]]'
SET = f"{sys.executable} -Sc '{CODE}'"


@pytest.fixture
def marked(world):
    world.write({"edited": "", "moved": "", "plain": "", "folder/f": ""})
    try:
        for name in ("edited", "moved"):
            os.setxattr(world.work / name, "user.mine", b"1")
    except OSError:
        lacking("the temporary folder holds no extended attributes")
    return world


def attributes(world):
    paths = (path for path in world.work.rglob("*") if os.listxattr(path))
    return {
        path.name: {n: os.getxattr(path, n) for n in os.listxattr(path) if n.startswith("user.")}
        for path in paths
    }


@pytest.mark.parametrize("backend", ["overlay", "copy"])
@pytest.mark.parametrize("verb", [["fork", "--write-back"], ["run"]])
def test_write_back_keeps_them(marked, verb, backend):
    script = f"echo x >> edited; mv moved to; mkdir made; touch new; {SET} new made plain folder"
    marked.snapcache(*verb, "--backend", backend, "--", "sh", "-c", script, check=True)
    assert {name: found for name, found in attributes(marked).items() if found} == {
        **{name: {"user.mine": b"1"} for name in ("edited", "to")},
        **{name: {"user.k": b"v"} for name in ("new", "made", "plain", "folder")},
    }


def test_a_workspace_that_holds_none_is_named(marked):
    script = (
        'mount -t ramfs x . && cd $PWD && snapcache fork --write-back --backend copy -- sh -c "$0"'
    )
    result = marked.call("unshare", "-Urm", "sh", "-c", script, f"touch new; {SET} new", check=True)
    assert b"refused an extended attribute of new" in result.stderr


def test_a_snapshot_says_that_it_leaves_them_out(marked):
    said = marked.snapcache("snapshot", "save", "s", check=True).stderr
    assert b"extended attributes of edited, moved" in said


def test_a_setup_says_that_its_snapshot_leaves_them_out(marked):
    setup = f"mkdir node_modules; touch node_modules/f; {SET} node_modules/f"
    said = marked.snapcache("fork", "--setup", setup, "--materialize", check=True).stderr
    assert b"extended attributes of node_modules/f" in said
