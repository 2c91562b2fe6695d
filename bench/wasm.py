"""esbuild's WASI build under `snapcache wasm`, beside bare wasmtime-py and beside a `run` hit."""

import shutil
import sys
import time

import wasmtime

from harness import SNAPCACHE, Contender, call, environment, race, ratio_row, run_module

PACKAGES = ["esbuild@0.27.2", "@esbuild/wasi-preview1@0.27.2", "lodash-es@4.17.21"]
ROUNDS = 9
HIT_ROUNDS = 40
# The stat cache does not trust a file that is younger than this.
SETTLING_SECONDS = 3
BARE_SCRIPT = """
import sys, wasmtime
is_metered = sys.argv[1] == "metered"
config = wasmtime.Config()
config.consume_fuel = config.epoch_interruption = is_metered
engine = wasmtime.Engine(config)
store = wasmtime.Store(engine)
if is_metered:
    store.set_fuel(1 << 62)
    store.set_epoch_deadline(1)
wasi = wasmtime.WasiConfig()
wasi.argv = ["esbuild", *sys.argv[2:]]
wasi.inherit_stdout()
wasi.inherit_stderr()
wasi.preopen_dir(".", "/")
store.set_wasi(wasi)
linker = wasmtime.Linker(engine)
linker.define_wasi()
module = wasmtime.Module.deserialize_file(engine, f"../{sys.argv[1]}.compiled")
try:
    linker.instantiate(store, module).exports(store)["_start"](store)
except wasmtime.ExitTrap as end:
    sys.exit(end.code)
"""
# By the name that the script takes. Only "metered" has the fences that snapcache has.
PEERS = {"plain": "bare wasmtime-py", "metered": "bare wasmtime-py with fuel and epochs"}
PROJECTS = {"lodash-es": "lodash-es/lodash.js", "one line": "line/line.js"}


def measure(folder):
    env = environment(folder / "cache")
    (folder / "package.json").write_text('{"private": true}')
    call(["npm", "install", *PACKAGES], folder, env)
    work, packages = folder / "work", folder / "node_modules"
    module = packages / "@esbuild/wasi-preview1/esbuild.wasm"
    shutil.copytree(packages / "lodash-es", work / "lodash-es")
    (work / "line").mkdir()
    (work / "line/line.js").write_text("console.log(1 + 1)\n")
    (folder / "bare.py").write_text(BARE_SCRIPT)
    for peer in PEERS:
        precompile(module, folder / f"{peer}.compiled", is_metered=peer == "metered")
    time.sleep(SETTLING_SECONDS)

    def contender(*argv, expect="dist/out.js"):
        return Contender(
            lambda: call(list(map(str, argv)), work, env),
            lambda: shutil.rmtree(work / "dist", ignore_errors=True),
            expect,
        )

    wasm = [SNAPCACHE, "wasm", module, "--in", ".", "--out", "dist"]
    for project, entry in PROJECTS.items():
        words = [entry, "--bundle", "--minify", "--outfile=dist/out.js"]
        contenders = {"snapcache": contender(*wasm, "--no-cache", "--", *words)}
        for peer, name in PEERS.items():
            contenders[name] = contender(sys.executable, folder / "bare.py", peer, *words)
        times = race(contenders, ROUNDS)
        for name in PEERS.values():
            what = f"wasm: warm uncached esbuild, {project}"
            yield ratio_row(what, times, "snapcache", name, at_most=1.3)

        native = [SNAPCACHE, "run", "--", packages / ".bin/esbuild"]
        hits = {
            "snapcache": contender(*wasm, "--", *words, expect="hit,"),
            "a `run` hit": contender(*native, *words, expect="hit,"),
        }
        what = f"wasm: hit of esbuild, {project}"
        yield ratio_row(what, race(hits, HIT_ROUNDS), "snapcache", "a `run` hit", at_most=1.0)


def precompile(module, target, *, is_metered):
    config = wasmtime.Config()
    config.consume_fuel = config.epoch_interruption = is_metered
    target.write_bytes(wasmtime.Module.from_file(wasmtime.Engine(config), module).serialize())


if __name__ == "__main__":
    run_module(measure)
