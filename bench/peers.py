"""Sets up one project for each task cache, as that tool's manual recommends."""

import functools
import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from harness import SNAPCACHE, call, environment
from support.tools import made_once, npm_packages

VERSIONS = {
    "turbo": "2.11.14",
    "nx": "24.1.1",
    "vite-plus": "1.11.1",
    "wireit": "0.15.0",
    "typescript": "5.9.3",
}
# Vite Task needs 22.18 or later. Every contender gets this one.
NODE_VERSION = "24.21.0"
PNPM, SCCACHE = "pnpm@10.18.0", "sccache"
IGNORED = "node_modules\ndist\n.turbo\n.nx\n.wireit\n*.local\n"
GIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.test", "-c", "gc.auto=0"]


@functools.cache
def packages():
    return npm_packages(*(f"{name}@{version}" for name, version in VERSIONS.items()))


@functools.cache
def node_folder():
    return npm_packages(f"node@{NODE_VERSION}") / "node/bin"


def sccache_program():
    def install(prefix):
        create = ["micromamba", "create", "-qy", "--channel", "conda-forge", "--prefix"]
        subprocess.run([*create, prefix / "env", SCCACHE], check=True, stdout=subprocess.DEVNULL)

    return str(made_once(SCCACHE, install) / "env/bin/sccache")


@dataclass(frozen=True)
class Build:
    """A command that writes `dist`, with what a careful user would declare of it."""

    command: str
    # For wireit, the one peer with no default.
    files: tuple[str, ...] = ("src/**", "build.sh")
    variables: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tool:
    name: str
    argv: Callable[[Build], list[str]]
    # Gives {path: JSON value or text}. The fields of its package.json are added to the project's.
    settings: Callable[[Build], dict] = lambda build: {}
    package: str = ""
    says_hit: str = ""
    says_miss: str = ""


def _turbo_settings(build):
    task = {"outputs": ["dist/**"], "env": build.variables}
    return {
        "turbo.json": {"tasks": {"build": task}},
        "package.json": {"scripts": {"build": build.command}, "packageManager": "npm@10.8.2"},
    }


def _turbo_binary():
    return str(next(packages().glob("@turbo/*/bin/turbo")))


def _nx_settings(build):
    target = {
        "command": build.command,
        "cache": True,
        "inputs": ["default", *({"env": name} for name in build.variables)],
        "outputs": ["{projectRoot}/dist"],
    }
    return {
        "nx.json": {
            "namedInputs": {"default": ["{projectRoot}/**/*"]},
            "analytics": False,
            "neverConnectToCloud": True,
        },
        "project.json": {"name": "sample", "targets": {"build": target}},
    }


def _vite_settings(build):
    task = {"command": build.command, "cache": {"env": build.variables}}
    return {"vite.config.ts": f"export default {json.dumps({'run': {'tasks': {'build': task}}})};"}


def _wireit_settings(build):
    script = {
        "command": build.command,
        "files": build.files,
        "output": ["dist/**"],
        "env": {name: {"external": True} for name in build.variables},
    }
    return {"package.json": {"scripts": {"build": "wireit"}, "wireit": {"build": script}}}


PLAIN = Tool("plain", lambda build: shlex.split(build.command))
OURS = Tool(
    "snapcache",
    lambda build: [SNAPCACHE, "run", "--", *shlex.split(build.command)],
    says_hit="snapcache: hit,",
    says_miss="snapcache: miss,",
)
TURBO = Tool(
    "turbo",
    lambda _: ["turbo", "run", "build"],
    _turbo_settings,
    "turbo",
    "cache hit",
    "cache miss",
)
TURBO_BINARY = Tool(
    "turbo's inner binary",
    lambda _: [_turbo_binary(), "--skip-infer", "run", "build", "--single-package"],
    _turbo_settings,
    "turbo",
    "cache hit",
    "cache miss",
)
VITE_TASK = Tool(
    "Vite Task", lambda _: ["vp", "run", "build"], _vite_settings, "vite-plus", "cache hit", ""
)
NX = Tool("Nx", lambda _: ["nx", "run", "sample:build"], _nx_settings, "nx", "from the cache", "")
WIREIT = Tool(
    "wireit", lambda _: ["npm", "run", "build"], _wireit_settings, "wireit", "skipped 1", "Ran 1"
)
PEERS = (TURBO, TURBO_BINARY, VITE_TASK, NX, WIREIT)


class Project:
    """A git repository that one tool builds, with a home and a cache of its own."""

    def __init__(self, parent, tool, build, files):
        self.tool, self.build = tool, build
        self.base = parent / "".join(filter(str.isalnum, tool.name))
        self.root = self.base / "project"
        self.env = self._environment()
        (self.base / "home").mkdir(parents=True)
        (self.root / "node_modules/.bin").mkdir(parents=True)
        self.write({".gitignore": IGNORED, **files, **self._settings()})
        if tool.package:
            self.install(tool.package, os.symlink)
        call([*GIT, "init", "--quiet", "--initial-branch", "main"], self.root, self.env)
        self.commit()

    def _environment(self):
        folders = [self.root / "node_modules/.bin", self.base / "bin", node_folder()]
        path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
        env = environment(self.base / "cache", HOME=str(self.base / "home"), PATH=path)
        # With CI set, wireit does not cache.
        return {k: v for k, v in env.items() if k != "CI" and not k.startswith("XDG_")}

    def _settings(self):
        settings = self.tool.settings(self.build)
        manifest = {"name": "sample", "version": "1.0.0"}
        settings["package.json"] = manifest | settings.get("package.json", {})
        settings["package-lock.json"] = manifest | {
            "lockfileVersion": 3,
            "packages": {"": manifest},
        }
        return {k: v if isinstance(v, str) else json.dumps(v) for k, v in settings.items()}

    def install(self, package, place=shutil.copytree):
        """Puts a package of the shared install into node_modules, with its commands."""
        place(packages() / package, self.root / "node_modules" / package)
        for link in (packages() / ".bin").iterdir():
            if link.readlink().parts[1] == package:
                (self.root / "node_modules/.bin" / link.name).symlink_to(link.readlink())

    def write(self, files):
        write_tree(self.root, files)

    def commit(self):
        call([*GIT, "add", "--all"], self.root, self.env)
        call([*GIT, "commit", "--quiet", "--allow-empty", "-m", "work"], self.root, self.env)

    @functools.cached_property
    def argv(self):
        return self.tool.argv(self.build)

    def run(self):
        return call(self.argv, self.root, self.env)

    def run_to_miss(self):
        """Not every peer announces a miss, but each announces a hit."""
        output = self.run()
        if self.tool.says_miss not in output or self.was_hit(output):
            raise RuntimeError(f"{self.tool.name} should have missed:\n{output}")
        return output

    def was_hit(self, output):
        return bool(self.tool.says_hit) and self.tool.says_hit in output

    def outputs(self):
        return read_tree(self.root / "dist")

    def remove_outputs(self):
        shutil.rmtree(self.root / "dist", ignore_errors=True)


def write_tree(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def read_tree(root):
    """{relative path: (whether it is executable, its bytes)}"""
    tree = {}
    for folder, _, names in os.walk(root):
        for name in names:
            path = f"{folder}/{name}"
            with open(path, "rb") as file:
                tree[path.removeprefix(f"{root}/")] = (os.access(path, os.X_OK), file.read())
    return tree
