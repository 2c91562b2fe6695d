"""Small projects for real package managers, with and without native parts."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from support.tools import made_once, need, npm_packages


class Project(NamedTuple):
    """After the shell line `setup`, the shell line `check` writes `prints` to stdout."""

    files: dict[str, str]
    setup: str
    check: str
    prints: str


def _manifest(name, dependencies):
    return json.dumps({"name": name, "version": "1.0.0", "dependencies": dependencies})


_PLAIN_NODE = {
    "package.json": _manifest("sample", {"ms": "2.1.3", "semver": "7.6.3"}),
    "src/main.js": "console.log(require('ms')('2s'), require('semver').major('3.1.4'))\n",
}
_NATIVE_NODE = {
    "package.json": _manifest("sample", {"esbuild": "0.25.10", "sharp": "0.33.5"}),
    "src/main.js": """
const code = require('esbuild').transformSync('let a: number = 1', {loader: 'ts'}).code
require('sharp')({create: {width: 3, height: 2, channels: 3, background: 'red'}})
  .png().toBuffer({resolveWithObject: true})
  .then(({info}) => console.log(code.trim(), info.width, info.format))
""",
}
_MONOREPO = {
    "package.json": _manifest("sample", {}),
    "pnpm-workspace.yaml": "packages:\n  - packages/*\n",
    "packages/lib/package.json": _manifest("lib", {"ms": "2.1.3"}),
    "packages/lib/index.js": "module.exports = require('ms')('2s')\n",
    "packages/app/package.json": _manifest("app", {"lib": "workspace:*", "semver": "7.6.3"}),
    "packages/app/index.js": "console.log(require('lib'), require('semver').major('3.1.4'))\n",
}
_PLAIN_PYTHON = {
    "requirements.txt": "idna==3.10\n",
    "src/main.py": "import idna\nprint(idna.encode('b\\xfccher').decode())\n",
}
_NATIVE_PYTHON = {
    "requirements.txt": "numpy==2.3.4\n",
    "src/main.py": "import numpy\nprint(int(numpy.linalg.det(numpy.eye(3) * 2).round()))\n",
}
_BUILDS_ESBUILD = {"pnpm-workspace.yaml": "onlyBuiltDependencies:\n  - esbuild\n  - sharp\n"}

_PNPM = "pnpm install --frozen-lockfile"
_PIP = "python3 -m venv .venv && .venv/bin/pip install -q -r requirements.txt"
_UV = "uv venv -q && uv pip install -q -r requirements.txt"
_NODE, _PYTHON = "node src/main.js", ".venv/bin/python src/main.py"

PROJECTS = {
    "npm": Project(_PLAIN_NODE, "npm ci", _NODE, "2000 3\n"),
    "npm-native": Project(_NATIVE_NODE, "npm ci", _NODE, "let a = 1; 3 png\n"),
    "pnpm": Project(_PLAIN_NODE, _PNPM, _NODE, "2000 3\n"),
    "pnpm-native": Project(_NATIVE_NODE | _BUILDS_ESBUILD, _PNPM, _NODE, "let a = 1; 3 png\n"),
    "pnpm-monorepo": Project(_MONOREPO, _PNPM, "node packages/app/index.js", "2000 3\n"),
    "pip": Project(_PLAIN_PYTHON, _PIP, _PYTHON, "xn--bcher-kva\n"),
    "pip-native": Project(_NATIVE_PYTHON, _PIP, _PYTHON, "8\n"),
    "uv": Project(_PLAIN_PYTHON, _UV, _PYTHON, "xn--bcher-kva\n"),
    "uv-native": Project(_NATIVE_PYTHON, _UV, _PYTHON, "8\n"),
}
_LOCKERS = {
    "npm": ("package-lock.json", ["npm", "install", "--package-lock-only", "--silent"]),
    "pnpm": ("pnpm-lock.yaml", ["pnpm", "install", "--lockfile-only", "--silent"]),
}


def _link_python_tools(folder):
    """Not our own venv's Python, whose import path holds this repository."""
    for name in ("python", "python3"):
        (folder / name).symlink_to(Path(sys.executable).resolve())
    (folder / "uv").symlink_to(Path(sys.executable).parent / "uv")


def bare_python_tools():
    return made_once(f"bare tools of {sys.executable}", _link_python_tools)


def install_project(world, name):
    """Write a project with its lockfile into the workspace, and make its tools usable there.

    Nothing is installed yet. The installers' caches are shared by all tests, not with the user.
    """
    project, tool = PROJECTS[name], name.partition("-")[0]
    caches = made_once("installers' caches", lambda folder: None)
    folders = [bare_python_tools()]
    if tool == "pnpm":
        folders.append(npm_packages("pnpm@10.18.0") / ".bin")
    world.env |= {
        "PATH": ":".join([*map(str, folders), world.env["PATH"]]),
        "npm_config_cache": str(caches / "npm"),
        "npm_config_audit": "false",
        "npm_config_fund": "false",
        "npm_config_prefer_offline": "true",
        "XDG_CACHE_HOME": str(caches / "cache"),
        "XDG_DATA_HOME": str(caches / "data"),
        "XDG_STATE_HOME": str(caches / "state"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_PYTHON_DOWNLOADS": "never",
    }
    world.write(project.files)
    if tool in _LOCKERS:
        need("node", "npm")
        lockfile, command = _LOCKERS[tool]

        def lock(folder):
            shutil.copytree(world.work, folder, dirs_exist_ok=True)
            subprocess.run(command, cwd=folder, env=world.env, check=True)

        locked = made_once(f"{lockfile} {project.files}", lock)
        world.write({lockfile: (locked / lockfile).read_bytes()})
    return project
