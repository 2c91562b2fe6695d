"""A setup's snapshot at another path, with another home folder, on another host."""

import shutil

import pytest

from support.installs import install_project

OTHER = "../deeper/other"


def second_checkout(world):
    return shutil.copytree(world.work, (world.work / OTHER).resolve(), symlinks=True)


@pytest.mark.parametrize(
    ("line", "path", "outcome"),
    [
        ("cat lock", ".venv/f", "hit"),
        ('echo "#!$PWD/.venv/bin/python"', ".venv/bin/tool", "hit"),
        ('echo "NODE_PATH=$PWD/node_modules"', "node_modules/.bin/tool", "hit"),
        ("pwd", ".venv/f", "miss"),
        ("pwd | gzip", "generated.gz", "miss"),
        ("basename $PWD", "lock", "miss"),
        ("true", "node_modules$PWD/f", "miss"),
        ("printf '%s\\0' $PWD", ".venv/bin/binary", "miss"),
        ('echo "$PWD" "prompt = $(basename $PWD)"', ".venv/pyvenv.cfg", "miss"),
    ],
)
@pytest.mark.parametrize("backend", ["overlay", "copy"])
def test_it_serves_only_if_each_file_that_names_the_old_place_can_be_rewritten(
    project, line, path, outcome, backend
):
    setup, flags = [f"mkdir -p $(dirname {path}); {line} > {path}"], ("--backend", backend)
    project.fork("true", *flags, setup=setup)
    second_checkout(project)
    result = project.fork("", *flags, "--materialize", setup=setup, cwd=OTHER)
    assert result.outcome == outcome or backend == "copy"
    if backend == "overlay" or outcome == "hit":
        project.sh(f"{line} | cmp - {path}", cwd=OTHER)


def test_a_named_fork_keeps_the_rewritten_files(project):
    setup = ["mkdir -p .venv/bin; pwd > .venv/bin/tool"]
    project.fork("true", setup=setup)
    other = second_checkout(project)
    assert project.fork("true", "--name", "n", setup=setup, cwd=OTHER).outcome == "hit"
    project.snapcache("gc", "--max-size", "0", check=True)
    assert (
        project.fork("cat .venv/bin/tool", "--name", "n", setup=(), cwd=OTHER).text == f"{other}\n"
    )


def test_a_moved_venv_is_consistent_with_its_own_records(world):
    project = install_project(world, "pip")
    world.snapcache("fork", "--setup", project.setup, "--", "true", check=True)
    other = second_checkout(world)
    script = """
import base64, hashlib, importlib.metadata, pip
print(pip.main.__code__.co_filename)
for file in importlib.metadata.files("pip"):
    if file.hash and "bin" in file.parts:
        digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_binary()).digest())
        assert digest.rstrip(b"=").decode() == file.hash.value, file
        print("checked")
"""
    words = ("--setup", project.setup, "--", "sh", "-c", '.venv/bin/python -c "$0"', script)
    result = world.reported("fork", *words, cwd=OTHER, check=True)
    assert result.outcome == "hit"
    assert result.stdout.startswith(bytes(other))
    assert b"checked" in result.stdout
    words = ("--setup", project.setup, "--", "grep", "-rlF", str(world.work), ".")
    assert world.snapcache("fork", *words, cwd=OTHER).stdout == b""


def test_another_hosts_file_does_not_repeat_it(project):
    setup = [f"getent hosts localhost; {project.setup}"]
    project.fork("true", setup=setup)
    project.write({"../hosts": "127.0.0.1 localhost another-container\n"})
    mount = 'mount --bind ../hosts /etc/hosts && exec "$@"'
    first, second = (
        project.fork("true", setup=setup, before=("unshare", "-Urm", "sh", "-c", line, "sh"))
        for line in ('exec "$@"', mount)
    )
    assert (first.returncode, b"hit, the setup was forked" in second.stderr) == (0, True)


def test_a_new_project_is_not_explained_against_another(project):
    project.fork("true")
    project.write({"../unrelated/lock": "other\n"})
    assert project.fork("true", cwd="../unrelated").report["reason_code"] == "first_run"
