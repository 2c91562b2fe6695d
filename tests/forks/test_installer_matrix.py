"""With each installer, a fork equals a cold install through a project's life."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support.installer_matrix import INSTALLERS
from support.installs import bare_python_tools
from support.tools import npm_packages, python_packages
from support.verifying import verify

pytestmark = pytest.mark.slow
GIT = "git -c user.name=test -c user.email=test@example.org"


def equip(world, installer, home):
    """The home folder is outside /tmp, so in a fork it is read-only but for the caches."""
    folders = [bare_python_tools()]
    if installer.node_package:
        folders.append(npm_packages(installer.node_package) / ".bin")
    if installer.python_package:
        folders.append(python_packages(installer.python_package))
    own = str(Path(sys.executable).parent)
    system = [folder for folder in world.env["PATH"].split(os.pathsep) if folder != own]
    world.env = {name: value for name, value in world.env.items() if not name.startswith("XDG_")}
    world.env |= {
        "PATH": os.pathsep.join([*map(str, folders), *system]),
        "HOME": str(home),
        "VIRTUAL_ENV": None,
        "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
        "DO_NOT_TRACK": "1",
        "POETRY_KEYRING_ENABLED": "false",
        # pip asks rustc for its version.
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        # With this cache, pnpm itself leaves another tree once its store is warm.
        "npm_config_side_effects_cache": "false",
        "UV_PYTHON_DOWNLOADS": "never",
        "YARN_ENABLE_TELEMETRY": "0",
        "YARN_NPM_REGISTRY_SERVER": world.sh("npm config get registry").strip().rstrip("/"),
    }
    if (settings := Path.home() / ".npmrc").exists():
        shutil.copy(settings, home)


@pytest.mark.parametrize("name", INSTALLERS)
def test_cold_warm_bumped_back_and_in_a_second_worktree(world, host_folder, name):
    installer = INSTALLERS[name]
    equip(world, installer, host_folder)
    (old, new), is_node = installer.versions, "package.json" in installer.files("")

    def commit(version):
        world.write(installer.files(version) | {"docs/index.md": ""})
        world.sh(f"{installer.lock}; git clean -qfdX && git add -A && {GIT} commit -qm {version}")

    def fork(script):
        result = world.reported("fork", "--setup", "auto", "--", "sh", "-c", script, check=True)
        assert result.report["warning"] is None
        assert [step["command"] for step in result.report["setup"]] == [installer.setup]
        return result

    def forks_as_cold(version, outcome):
        result = fork(installer.check)
        assert result.outcome == outcome, result.reason
        assert result.stdout.decode().split() == [version, version, "42"]
        check = verify(world, "--setup", "auto", "--", "sh", "-c", installer.check)
        assert (check["verdict"], check["recorded"]) == ("equal", False), check["differences"][:9]

    world.sh("git init -q --bare ../repository; git clone -q ../repository .")
    commit(old)
    forks_as_cold(old, "miss")
    # A Python build lists the top folder, for modules and licences.
    world.write({"docs/more.md": ""} | ({"notes.md": "", "new/a": ""} if is_node else {}))
    forks_as_cold(old, "hit")
    assert fork(installer.add).stdout.lower() == b"true\n"
    commit(new)
    forks_as_cold(new, "miss")
    world.sh("git push -q origin HEAD:refs/heads/both; git checkout -q HEAD~")
    forks_as_cold(old, "hit")

    first, world.work = world.work, world.root / "deeper/second"
    world.call("git", "-C", "repository", "worktree", "add", world.work, "both", cwd=world.root)
    shutil.rmtree(first)
    forks_as_cold(new, "hit")
    assert fork(f"grep -rlF {first} . ; find . -lname '{first}*'").stdout == b""
    world.snapcache("fork", "--setup", "auto", "--materialize", check=True)
    assert world.sh(installer.check).split() == [new, new, "42"]


def test_a_new_file_does_not_repeat_poetrys_install(world, host_folder):
    equip(world, INSTALLERS["poetry"], host_folder)
    settings = '[project]\nname = "sample"\nversion = "1"\ndependencies = ["idna==3.10"]\n'
    settings += 'requires-python = ">=3.11"\n'
    world.write({"pyproject.toml": settings, "sample/__init__.py": "import idna\n"})
    world.sh(f"{INSTALLERS['poetry'].lock} && rm -rf .venv")
    for outcome, name in (("miss", "one"), ("hit", "two")):
        world.write({f"{name}.md": "", f"sample/{name}.py": f"print('{name}')\n"})
        command = ("poetry", "run", "python", "-I", "-m", f"sample.{name}")
        result = world.reported("fork", "--setup", "auto", "--", *command, check=True)
        assert (result.outcome, result.stdout.decode()) == (outcome, f"{name}\n"), result.reason
