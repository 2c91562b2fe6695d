import compileall
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

from support.tools import lacking, made_once, remedy_for
from support.world import REPOSITORY, SNAPCACHE, World


def pytest_sessionstart():
    # A background job starts with Ctrl-C ignored, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Every test starts snapcache afresh, and some hosts forbid Python to keep bytecode.
    for package in ("snapcache", "store"):
        compileall.compile_dir(REPOSITORY / package, quiet=2)


def pytest_unconfigure(config):
    # No earlier hook can print below pytest's own last line.
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    if terminal and not hasattr(config, "workerinput"):
        reasons = [report.longrepr[2] for report in terminal.stats.get("skipped", ())]
        if remedy := remedy_for(reasons):
            terminal.write_line(remedy, yellow=True)


@pytest.fixture
def world():
    made = World()
    yield made
    made.close()


def _install(folder, *arguments):
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", *arguments], check=True)


def _install_libraries(folder):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    _install(folder, *project["dependencies"], *project["optional-dependencies"]["team"])


@pytest.fixture(scope="session")
def program_for_anyone():
    """A `snapcache` that the user `nobody` can run: ours, or one installed for the purpose."""
    probe = ["setpriv", "--reuid=nobody", "--clear-groups", "env", SNAPCACHE, "--version"]
    # Through `env`: setpriv itself still has root's rights while it starts a program.
    if subprocess.run(probe, capture_output=True, cwd="/", check=False).returncode == 0:
        yield SNAPCACHE
        return
    if not os.path.exists("/usr/bin/python3"):
        lacking("/usr/bin/python3, which other users can run, is not installed")
    project = (REPOSITORY / "pyproject.toml").read_text()
    libraries = made_once(f"for anyone {project}", _install_libraries)
    folder = Path(tempfile.mkdtemp(prefix="snapcache-test-venv-"))
    folder.chmod(0o755)
    _install(folder, "--no-deps", REPOSITORY)
    (site,), (shared,) = (each.glob("lib/*/site-packages") for each in (folder, libraries))
    (site / "libraries.pth").write_text(f"{shared}\n")
    yield str(folder / "bin/snapcache")
    shutil.rmtree(folder)


@pytest.fixture
def unprivileged_world(request):
    if os.geteuid() == 0:
        made = World(request.getfixturevalue("program_for_anyone"), user="nobody")
    else:
        made = World()
    yield made
    made.close()
