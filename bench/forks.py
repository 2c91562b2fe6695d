"""A warm fork against real installs and a bare Python, and --materialize against tar and cp."""

import json
import shutil
import sys
import time
from pathlib import Path

from harness import (
    SETTLING_SECONDS,
    SNAPCACHE,
    Contender,
    call,
    environment,
    race,
    ratio_row,
    run_module,
)
from support.tools import npm_packages

NPM_PACKAGES = {
    "esbuild": "0.25.10",
    "eslint": "9.36.0",
    "express": "4.21.2",
    "lodash": "4.17.21",
    "sharp": "0.33.5",
    "typescript": "5.9.3",
    "vite": "6.3.6",
}
PYTHON_PACKAGES = "pandas==2.3.3\nnumpy==2.3.4\n"
NPM_CI = "npm ci --prefer-offline"
PNPM_INSTALL = "pnpm install --frozen-lockfile --prefer-offline"
UV_INSTALL = "uv venv -q && uv pip install -q -r requirements.txt"


def measure(folder):
    env = environment(
        folder / "cache",
        npm_config_cache=str(folder / "npm-cache"),
        UV_CACHE_DIR=str(folder / "uv-cache"),
        UV_PYTHON_DOWNLOADS="never",
    )
    tools = folder / "tools"
    tools.mkdir()
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    (tools / "uv").symlink_to(Path(sys.executable).parent / "uv")
    env["PATH"] = f"{tools}:{env['PATH']}"

    manifest = json.dumps({"name": "sample", "dependencies": NPM_PACKAGES})
    node = project(folder / "node", {"package.json": manifest})
    call("npm install --package-lock-only", node, env)
    python = project(folder / "python", {"requirements.txt": PYTHON_PACKAGES})
    yield from against_install("npm ci", node, NPM_CI, "node_modules", env, 5, 1 / 30)
    yield from against_install("uv venv and install", python, UV_INSTALL, ".venv", env, 15, 1 / 2)
    yield from with_more_files(folder, env)
    yield from materializing(node, env)
    yield from in_second_worktree(folder, manifest, env)


def project(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def warm_fork(folder, setup, env):
    argv = [SNAPCACHE, "fork", "--setup", setup, "--", "true"]
    call(argv, folder, env)
    return Contender(lambda: call(argv, folder, env), expect="snapcache: hit")


def against_install(peer, folder, setup, output, env, rounds, at_most):
    contenders = {
        "fork": warm_fork(folder, setup, env),
        "python -c pass": Contender(lambda: call([sys.executable, "-c", "pass"], folder, env)),
        peer: Contender(lambda: call(setup, folder, env), lambda: remove(folder / output)),
    }
    time.sleep(SETTLING_SECONDS)
    times = race(contenders, rounds)
    what = f"warm fork of {peer}, {count_files(folder / output):,} files"
    yield ratio_row(what, times, "fork", peer, at_most=round(at_most, 4))
    yield ratio_row(what, times, "fork", "python -c pass", aim=3)


def with_more_files(folder, env):
    def fork_of(count):
        setup = (
            f"for d in $(seq {count // 100}); do mkdir -p node_modules/$d; "
            "for f in $(seq 100); do echo $d $f > node_modules/$d/$f.js; done; done"
        )
        return warm_fork(project(folder / f"files-{count}", {}), setup, env)

    times = race({"many": fork_of(20_000), "2,000 files": fork_of(2_000)}, 30)
    yield ratio_row("warm fork of 20,000 files", times, "many", "2,000 files", at_most=1.3)


def materializing(folder, env):
    """Each contender writes a new folder, and nothing is removed until the end: ext4 is slow to
    find a free inode among many that were freed a moment ago."""
    modules, spent = folder / "node_modules", folder.parent / "spent"
    spent.mkdir()
    call("tar --zstd -cf ../modules.tar.zst node_modules && cp -a node_modules ..", folder, env)

    def contender(argv, expect=""):
        def clear():
            modules.rename(spent / str(len(list(spent.iterdir()))))

        return Contender(lambda: call(argv, folder, env), clear, expect)

    contenders = {
        "ours": contender([SNAPCACHE, "fork", "--setup", NPM_CI, "--materialize"], "hit"),
        "tar --zstd -x": contender(["tar", "--zstd", "-xf", "../modules.tar.zst"]),
        "cp -a": contender(["cp", "-a", "../node_modules", "."]),
    }
    times = race(contenders, 7)
    what = f"materialize node_modules, {count_files(modules):,} files"
    yield ratio_row(what, times, "ours", "tar --zstd -x", at_most=1)
    yield ratio_row(what, times, "ours", "cp -a", aim=1)


def in_second_worktree(folder, manifest, env):
    """Each round has a worktree at a new path, so the fork makes a thin layer every time."""
    env = env | {"XDG_DATA_HOME": str(folder / "data"), "XDG_CACHE_HOME": str(folder / "xdg")}
    env["PATH"] = f"{npm_packages('pnpm@10.18.0') / '.bin'}:{env['PATH']}"
    first, worktrees = project(folder / "first", {"package.json": manifest}), []
    commit = "git -c user.name=bench -c user.email=bench@example.org commit -qm first"
    call(f"pnpm install --lockfile-only && git init -q && git add . && {commit}", first, env)
    fork = [SNAPCACHE, "fork", "--setup", PNPM_INSTALL, "--", "true"]
    call(fork, first, env)

    def add_worktree():
        worktrees.append(folder / f"worktree-{len(worktrees)}")
        call(["git", "worktree", "add", "--detach", worktrees[-1]], first, env)

    def check():
        line = "node_modules/.bin/tsc -v && ! grep -rF /first/ node_modules/.bin"
        call([*fork[:-1], "sh", "-c", line], worktrees[-1], env)

    contenders = {
        "fork": Contender(lambda: call(fork, worktrees[-1], env), add_worktree, "hit", check),
        "pnpm install": Contender(lambda: call(PNPM_INSTALL, worktrees[-1], env), add_worktree),
    }
    what, times = "first fork in a second worktree", race(contenders, 7)
    yield ratio_row(what, times, "fork", "pnpm install", at_most=0.5, aim=0.2)


def remove(folder):
    shutil.rmtree(folder, ignore_errors=True)


def count_files(folder):
    return sum(path.is_file() for path in folder.rglob("*"))


if __name__ == "__main__":
    run_module(measure)
