"""System tools that tests need, and packages that they install once."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

NODE_PACKAGES = (
    "esbuild@0.25.10",
    "eslint@9.36.0",
    "pnpm@10.18.0",
    "typescript@5.9.3",
    "vite@6.3.6",
)


def lacking(reason):
    """Skip on a laptop; fail in CI, which must run everything.

    If `scripts/install-tools` is the cure, say "not installed" or "; install" in the reason.
    """
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(*programs):
    for program in programs:
        if shutil.which(program) is None:
            lacking(f"{program} is not installed")


def remedy_for(reasons):
    """The last line of a run that skipped tests for these reasons, if any of them lacked a tool."""
    count = sum("not installed" in reason or "; install " in reason for reason in reasons)
    if not count:
        return None
    return (
        f"{count} {'test was' if count == 1 else 'tests were'} skipped for lack of tools; "
        "on Debian or Ubuntu, scripts/install-tools gets them (it needs sudo and micromamba)."
    )


def made_once(name, make):
    """A folder that `make(folder)` fills once, for all workers and for later runs.

    Put whatever it depends on into `name`. Every user can read it.
    """
    parent = Path(tempfile.gettempdir()).resolve() / f"snapcache-test-tools-{os.getuid()}"
    parent.mkdir(exist_ok=True)
    folder = parent / hashlib.sha256(name.encode()).hexdigest()[:16]
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not Path(f"{folder}.done").exists() or not folder.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            Path(f"{folder}.done").touch()
    return folder


def npm_packages(*packages):
    """The node_modules folder of an install of these exact versions."""
    need("node", "npm")

    def install(folder):
        (folder / "package.json").write_text('{"private": true}')
        command = ["npm", "install", "--no-audit", "--no-fund", "--silent", *packages]
        subprocess.run(command, cwd=folder, check=True)

    return made_once(" ".join(packages), install) / "node_modules"


def node_tools():
    return npm_packages(*NODE_PACKAGES)


def python_packages(*packages):
    """The bin folder of a virtual environment with these exact versions."""

    def install(folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True)

    return made_once(" ".join((sys.version, *packages)), install) / "bin"
