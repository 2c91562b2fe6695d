"""The three equivalences, for real package managers on each backend, from cold to warm.

Each cell's result goes into artifacts/verify-matrix.json.
"""

import fcntl
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.installs import install_project
from support.verifying import shell
from support.world import REPOSITORY, tree_of

ARTIFACT = REPOSITORY / "artifacts/verify-matrix.json"
TOOLS = ("npm", "pnpm", "pip", "uv")
STATES = COLD, WARM_PACKAGES, WARM_SNAPSHOT = "cold", "warm package cache", "warm snapshot"
BACKENDS = {
    "fork-warm": ("overlay", "copy"),
    "replay": ("native", "overlay", "copy"),
    "write-back": ("overlay", "copy"),
}

# Every cell installs or copies all of a project, so these stand in for heavier ones.
SMALL_NATIVE_PYTHON = {
    "requirements.txt": "markupsafe==3.0.3\n",
    "src/main.py": "from markupsafe import _speedups\nprint(_speedups._escape_inner('<'))\n",
}
SMALL_NATIVE_NODE = {
    "package.json": '{"name": "sample", "dependencies": {"esbuild": "0.25.10"}}',
    "src/main.js": "process.stdout.write(require('esbuild').transformSync('a < b').code)\n",
}
RELOCK = {"npm": "npm install --package-lock-only", "pnpm": "pnpm install --lockfile-only"}
PIP_WITHOUT_ITS_OWN_COPY = (
    "python3 -m venv --without-pip .venv && "
    "python3 -m pip --python .venv/bin/python install -q -r requirements.txt"
)


def small_project(world, tool, is_native):
    project = install_project(world, f"{tool}-native" if is_native else tool)
    # With this cache, pnpm leaves another tree once its store is warm.
    world.env["npm_config_side_effects_cache"] = "false"
    if is_native and tool in RELOCK:
        world.write(SMALL_NATIVE_NODE)
        world.sh(f"{RELOCK[tool]} && rm -rf node_modules", env={"CI": None})
        project = project._replace(prints="a < b;\n")
    elif is_native:
        world.write(SMALL_NATIVE_PYTHON)
        project = project._replace(prints="&lt;\n")
    return project._replace(setup=PIP_WITHOUT_ITS_OWN_COPY) if tool == "pip" else project


def caches(world, *, snapcache, packages):
    """Variables for caches of these names, which start empty."""
    folder = world.root / f"packages-{packages}"
    return {
        "SNAPCACHE_DIR": str(world.root / f"snapcache-{snapcache}"),
        "npm_config_cache": str(folder / "npm"),
        **{f"XDG_{name}_HOME": str(folder / name.lower()) for name in ("CACHE", "DATA", "STATE")},
        "PIP_CACHE_DIR": str(folder / "cache/pip"),
        "UV_CACHE_DIR": str(folder / "cache/uv"),
    }


class Cells:
    """Those of one project. They run side by side: verify never changes the workspace."""

    def __init__(self, world, tool, is_native):
        self.world = world
        self.project = small_project(world, tool, is_native)
        self.names = {"tool": tool, "native_dependencies": is_native}
        self.results = []
        # It reads the install, writes, renames and deletes, and fails if the install is broken.
        self.build = shell(
            f"mkdir -p dist && {self.project.check} > dist/new && mv dist/new dist/out && "
            "rm obsolete && diff expected dist/out && cat dist/out"
        )
        world.write({"expected": self.project.prints, "obsolete": ""})

    def verify(self, equivalence, backend, state, words, env):
        result = self.world.snapcache("verify", "--json", "--backend", backend, *words, env=env)
        assert result.stdout, result.stderr
        (check,) = json.loads(result.stdout)["checks"]
        assert (check["equivalence"], check["backend"]) == (equivalence, backend)
        self.results.append({**self.names, "state": state, **check})
        return check

    def fork_warm(self, backend):
        words = ("--setup", self.project.setup, *self.build)
        for state, snapshots in zip(STATES, ("first", "second", "second"), strict=True):
            env = caches(self.world, snapcache=f"{backend}-{snapshots}", packages=backend)
            check = self.verify("fork-warm", backend, state, words, env)
            if check["verdict"] == "equal":
                assert check["recorded"] == (state != WARM_SNAPSHOT)
                assert check["dependencies"]

    def install(self, state):
        """For replay and write-back, the state is how the workspace came by its packages."""
        for folder in ("node_modules", ".venv"):
            shutil.rmtree(self.world.work / folder, ignore_errors=True)
        if state == WARM_SNAPSHOT:
            env = caches(self.world, snapcache="overlay-second", packages="overlay")
            words = ("--materialize", "--setup", self.project.setup)
            result = self.world.reported("fork", *words, env=env)
            assert result.outcome == "hit", result.reason
        else:
            self.world.sh(self.project.setup, env=caches(self.world, snapcache="", packages="own"))

    def in_place(self, equivalence, backend, state):
        env = caches(self.world, snapcache=f"{equivalence}-{backend}-{state}", packages="own")
        words = ("--write-back", *self.build) if equivalence == "write-back" else self.build
        self.verify(equivalence, backend, state, words, env)

    def save(self):
        ARTIFACT.parent.mkdir(exist_ok=True)
        with open(ARTIFACT, "a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            earlier = json.loads(file.read() or "[]")
            others = [cell for cell in earlier if not self.names.items() <= cell.items()]
            file.truncate(0)
            json.dump(others + self.results, file, indent=1)


@pytest.mark.slow
@pytest.mark.parametrize("is_native", [False, True], ids=["plain", "native"])
@pytest.mark.parametrize("tool", TOOLS)
def test_equivalences(world, tool, is_native):
    world.env["PYTHONDONTWRITEBYTECODE"] = "1"
    cells = Cells(world, tool, is_native)
    pairs = [(name, backend) for name in ("replay", "write-back") for backend in BACKENDS[name]]
    try:
        with ThreadPoolExecutor(len(pairs)) as pool:
            before = tree_of(world.work)
            list(pool.map(cells.fork_warm, BACKENDS["fork-warm"]))
            assert tree_of(world.work) == before
            for state in STATES:
                cells.install(state)
                for future in [pool.submit(cells.in_place, *pair, state) for pair in pairs]:
                    future.result()
    finally:
        cells.save()
    unequal = [cell for cell in cells.results if cell["verdict"] != "equal"]
    assert not unequal, json.dumps(unequal, indent=1)
    assert len(cells.results) == len(STATES) * sum(map(len, BACKENDS.values()))
