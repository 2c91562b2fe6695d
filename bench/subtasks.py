"""Subtasks: builds after an edit beside ccache, turbo and sccache; scale; requests."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing

import peers
from harness import (
    SETTLING_SECONDS,
    SNAPCACHE,
    Contender,
    call,
    environment,
    figure_row,
    race,
    ratio_row,
    run_module,
    run_workloads,
)
from installing import installed_release
from support.projects import lua_sources
from support.servers import Proxy
from support.tools import made_once, npm_packages
from team import serving

OURS, PLAIN = "snapcache", "plain"
RUN = [SNAPCACHE, "run", "--"]
ROUNDS = 5
PNPM, SCCACHE = "pnpm@10.18.0", "sccache"
PACKAGES = ("core", "one", "two", "three", "four", "five")
# Prints the seconds that a command took, and the peak memory of its largest process in KiB.
METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Checkout:
    """One contender's copy of a project. All take turns at one path, which outputs may hold."""

    def __init__(self, folder, name, files, argv, outputs, **variables):
        self.home, self.place = folder / name, folder / "work"
        self.argv, self.patterns = argv, outputs
        self.cache = folder / f"{name}-cache"
        self.env = environment(self.cache, **variables)
        self.write({**files, "snapcache.toml": ""})

    def write(self, files):
        for name, content in files.items():
            path = self.home / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def call(self, argv):
        self.home.rename(self.place)
        try:
            return call(argv, self.place, self.env)
        finally:
            self.place.rename(self.home)

    def build(self):
        return self.call(self.argv)

    def outputs(self):
        paths = (path for pattern in self.patterns for path in self.home.glob(pattern))
        return {path.relative_to(self.home): path.read_bytes() for path in paths if path.is_file()}

    def remove(self, *patterns):
        for path in [path for pattern in patterns for path in self.home.glob(pattern)]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def race_builds(checkouts, prepare, expect, rounds=ROUNDS):
    """`prepare` takes a checkout and the round's number. The plain build must come first."""

    def contender(name, checkout):
        numbers = itertools.count()

        def check():
            if not checkout.outputs() or checkout.outputs() != checkouts[PLAIN].outputs():
                raise RuntimeError(f"the outputs of {name} differ from the plain build's")

        return Contender(
            checkout.build, lambda: prepare(checkout, next(numbers)), expect.get(name, ""), check
        )

    return race({name: contender(name, checkout) for name, checkout in checkouts.items()}, rounds)


def lua(folder):
    files, make, outputs = lua_sources(), ["make", "-j2"], ("*.o", "lua")
    ccache = {"CCACHE_DIR": str(folder / "ccache-cache")}
    checkouts = {
        PLAIN: Checkout(folder, PLAIN, files, make, outputs),
        OURS: Checkout(folder, OURS, files, RUN + make, outputs),
        "ccache": Checkout(folder, "ccache", files, [*make, "CC=ccache cc"], outputs, **ccache),
    }
    time.sleep(SETTLING_SECONDS)

    def empty(checkout, number):
        checkout.remove(*outputs)
        shutil.rmtree(checkout.cache, ignore_errors=True)

    times = race_builds(checkouts, empty, {OURS: "subtasks stored"})
    yield ratio_row("Lua, first build", times, OURS, PLAIN, at_most=1.25, aim=1.15)
    yield ratio_row("Lua, first build", times, OURS, "ccache")

    def edit(checkout, number):
        checkout.remove(*outputs)
        checkout.write({"lstrlib.c": files["lstrlib.c"] + b"int revision = %d;\n" % number})

    times = race_builds(checkouts, edit, {OURS: "subtasks replayed"})
    yield ratio_row("Lua, clean build after an edit", times, OURS, "ccache", at_most=1.5, aim=1.0)
    yield ratio_row("Lua, clean build after an edit", times, OURS, PLAIN)

    ours = checkouts[OURS]
    empty(ours, 0)
    ours.call([SNAPCACHE, "run", "--trace", folder / "trace.json", "--", *make])
    trace = json.loads((folder / "trace.json").read_text())
    coordinator, workers = trace["otherData"].values()
    share = round(100 * coordinator / (coordinator + workers), 1)
    yield figure_row("Lua, first build: the coordinator's share of tracing", share, "%")
    # It is busy all the time once this many compilers run at once.
    compiling = sum(event["dur"] for event in trace["traceEvents"][1:] if event["cat"] == "miss")
    cores = round(compiling / 1e6 / coordinator)
    yield figure_row("Lua, first build: cores that the coordinator can feed", cores, "cores")


def _module(name, number, uses_core):
    functions = (
        f"export function {name}{n}(rows: Map<string, number[]>): number {{\n"
        f"  return [...rows.values()].flat().reduce((a, b) => a + b * {n}, {number});\n}}\n"
        for n in range(40)
    )
    head = 'import { core0 } from "core";\nexport const base = core0(new Map());\n'
    return head * uses_core + "".join(functions)


def _monorepo():
    options = {"outDir": "dist", "declaration": True, "removeComments": True, "strict": True}
    options |= {"target": "es2022", "module": "nodenext", "types": []}
    root = {"name": "sample", "private": True, "packageManager": PNPM}
    root["devDependencies"] = {"typescript": peers.VERSIONS["typescript"]}
    files = {
        "package.json": json.dumps(root),
        "pnpm-workspace.yaml": "packages:\n  - packages/*\n",
        "turbo.json": '{"tasks": {"build": {"dependsOn": ["^build"], "outputs": ["dist/**"]}}}',
        ".gitignore": peers.IGNORED,
    }
    for name in PACKAGES:
        manifest = {"name": name, "version": "1.0.0", "main": "dist/index.js"}
        manifest["scripts"] = {"build": "tsc"}
        manifest["dependencies"] = {} if name == "core" else {"core": "workspace:*"}
        files[f"packages/{name}/package.json"] = json.dumps(manifest)
        settings = {"compilerOptions": options, "include": ["src"]}
        files[f"packages/{name}/tsconfig.json"] = json.dumps(settings)
        files[f"packages/{name}/src/index.ts"] = _module(name, 0, name != "core")
    return files


def pnpm(folder):
    tools = npm_packages(PNPM, f"turbo@{peers.VERSIONS['turbo']}")
    turbo = [str(next(tools.glob("@turbo/*/bin/turbo"))), "run", "build", "--no-daemon"]
    build, outputs = ["pnpm", "-r", "run", "build"], ("packages/*/dist/*",)
    path = os.pathsep.join([str(tools / ".bin"), os.environ["PATH"]])
    checkouts = {
        name: Checkout(folder, name, _monorepo(), argv, outputs, PATH=path)
        for name, argv in ((PLAIN, build), (OURS, RUN + build), ("turbo", turbo))
    }
    for checkout in checkouts.values():
        checkout.call(["pnpm", "install", "--store-dir", folder / "store", "--prefer-offline"])
        checkout.call(f"git init -q && git add -A && {' '.join(peers.GIT)} commit -qm start")
    time.sleep(SETTLING_SECONDS)

    def edit_leaf(checkout, number):
        checkout.remove("packages/*/dist")
        checkout.write({"packages/five/src/index.ts": _module("five", number + 1, True)})

    def edit_comment(checkout, number):
        checkout.remove("packages/*/dist")
        checkout.write({"packages/core/src/index.ts": f"// {number}\n{_module('core', 0, False)}"})

    for what, edit, cached, goals in (
        ("a leaf edited", edit_leaf, 5, {"at_most": 1.4, "aim": 1.0}),
        ("a comment edited in the root", edit_comment, 0, {"at_most": 0.5, "aim": 0.35}),
    ):
        expect = {OURS: "subtasks replayed", "turbo": f"{cached} cached"}
        times = race_builds(checkouts, edit, expect)
        yield ratio_row(f"six tsc packages, {what}", times, OURS, "turbo", **goals)
        yield ratio_row(f"six tsc packages, {what}", times, OURS, PLAIN)


def _crates():
    files = {"Cargo.toml": '[workspace]\nresolver = "2"\nmembers = ["app"]\n'}
    for name in ("app", *PACKAGES):
        needs = PACKAGES if name == "app" else () if name == "core" else ("core",)
        files[f"{name}/Cargo.toml"] = (
            f'[package]\nname = "the_{name}"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\n'
            + "".join(f'the_{need} = {{ path = "../{need}" }}\n' for need in needs)
        )
    for name in PACKAGES:
        files[f"{name}/src/lib.rs"] = "use std::collections::BTreeMap;\n" + "".join(
            f"#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)] pub struct Row{n}(u64);\n"
            f"pub fn show{n}(count: u64) -> String {{\n"
            f"    let rows: BTreeMap<_, _> = (0..count).map(|n| (Row{n}(n), n)).collect();\n"
            '    format!("{rows:?}")\n}\n'
            for n in range(12)
        )
    return files


def cargo(folder):
    def install(prefix):
        create = ["micromamba", "create", "-qy", "--channel", "conda-forge", "--prefix"]
        subprocess.run([*create, prefix / "env", SCCACHE], check=True, stdout=subprocess.DEVNULL)

    sccache = str(made_once(SCCACHE, install) / "env/bin/sccache")
    # sccache caches nothing that is built incrementally.
    common = {"CARGO_INCREMENTAL": "0"}
    wrapped = {"RUSTC_WRAPPER": sccache, "SCCACHE_DIR": str(folder / "sccache-cache")}
    wrapped["SCCACHE_SERVER_UDS"] = str(folder / "socket")
    files, build, outputs = _crates(), ["cargo", "build", "--offline"], ("target/debug/the_app",)
    checkouts = {
        PLAIN: Checkout(folder, PLAIN, files, build, outputs, **common),
        OURS: Checkout(folder, OURS, files, RUN + build, outputs, **common),
        SCCACHE: Checkout(folder, SCCACHE, files, build, outputs, **common, **wrapped),
    }

    def edit(checkout, number):
        checkout.remove("target")
        calls = "".join(f'println!("{{}}", the_{name}::show0({number}));' for name in PACKAGES)
        checkout.write({"app/src/main.rs": f"fn main() {{ {calls} }}\n"})

    call([sccache, "--start-server"], folder, checkouts[SCCACHE].env)
    try:
        times = race_builds(checkouts, edit, {OURS: "subtasks replayed"})
    finally:
        call([sccache, "--stop-server"], folder, checkouts[SCCACHE].env)
    what = "seven crates, clean build after an edit of the top one"
    yield ratio_row(what, times, OURS, SCCACHE, at_most=1.2, aim=0.8)
    yield ratio_row(what, times, OURS, PLAIN)


def _many(folder, name, count, **variables):
    files = {f"f{n}.c": f"int f{n}(void) {{ return {n}; }}\n" for n in range(count)}
    files["Makefile"] = "all: $(patsubst %.c,%.o,$(wildcard *.c))\n%.o: %.c\n\tcc -c $<\n"
    return Checkout(folder, name, files, [*RUN, "make", "-rs", "-j2"], ("*.o",), **variables)


def scale(folder):
    figures = {}
    for count in (200, 2000):
        checkout = _many(folder, str(count), count)
        for case, says in (("run", "stored"), ("replayed", "replayed")):
            checkout.remove("*.o")
            checkout.write({"f0.c": f"int {case};\n"})
            said = checkout.call([sys.executable, "-c", METER, *checkout.argv])
            if f"{count:,} subtasks {says}" not in said:
                raise RuntimeError(said)
            figures[case, count] = list(map(float, said.splitlines()[-1].split()))
    for case in ("run", "replayed"):
        pairs = zip(figures[case, 2000], figures[case, 200], strict=True)
        for what, (large, small) in zip(("time", "peak memory"), pairs, strict=True):
            label = f"2,000 subtasks over 200, {case}: {what}"
            yield figure_row(label, round(large / small, 2), "times", at_most=11)


def requests(folder):
    with serving(folder / "served") as (port, _), closing(Proxy(port)) as proxy:
        team = {"SNAPCACHE_REMOTE": proxy.url, "SNAPCACHE_REMOTE_WRITE": "1"}
        for name, says in (("first", "200 subtasks stored"), ("second", "199 of 200 subtasks")):
            checkout = _many(folder, name, 200, **team)
            checkout.write({"f0.c": f"int {name};\n"})
            proxy.requests.clear()
            if says not in (said := checkout.build()):
                raise RuntimeError(said)
            what = f"200 subtasks: requests of the {name} machine, which also uploads"
            yield figure_row(what, len(proxy.requests), "requests", at_most=20)


def whole(folder):
    """A command that hits has no subtasks, and must not pay for them."""
    release = installed_release(folder / "release")
    files, make = lua_sources(), ["run", "--", "make", "-j2", "CFLAGS=-O0"]
    checkouts = {
        PLAIN: Checkout(folder, PLAIN, files, make[2:], ("*.o", "lua")),
        OURS: Checkout(folder, OURS, files, [SNAPCACHE, *make], ("*.o", "lua")),
        "0.1.0": Checkout(folder, "0.1.0", files, [release, *make], ("*.o", "lua")),
    }
    time.sleep(SETTLING_SECONDS)
    for checkout in checkouts.values():
        checkout.build()

    def clean(checkout, number):
        if checkout is not checkouts[PLAIN]:
            checkout.remove("*.o", "lua")

    times = race_builds(checkouts, clean, {OURS: ": hit", "0.1.0": ": hit"}, rounds=60)
    yield ratio_row("Lua, a hit of the whole command", times, OURS, "0.1.0", at_most=1.05)


WORKLOADS = {work.__name__: work for work in (lua, pnpm, cargo, scale, requests, whole)}


def measure(folder, *names):
    return run_workloads(folder, WORKLOADS, names)


if __name__ == "__main__":
    run_module(measure)
