import shutil

from support.tools import npm_packages
from support.wasm import EXAMPLES, contents

ESBUILD = "0.27.2"
PROJECT = {
    "src/app.tsx": """
        import {total} from "./lib/sum"; import data from "./data.json"; import pad from "pad";
        import "./style.css";
        enum Size { Small = 1.5, Large }
        export const view = <p>{pad(total(data.numbers) * Size.Large)} é</p>;
        import("./lib/late").then(console.log);
    """,
    "src/lib/sum.ts": "export const total = (all: number[]) => all.reduce((a, b) => a + b, 0);",
    "src/lib/late.ts": "export default class Late { static #count = 1n << 70n }",
    "src/data.json": '{"numbers": [1, 2, 3]}',
    "src/style.css": "p { color: #ff0000; & b { margin: 0px } }",
    "node_modules/pad/package.json": '{"name": "pad", "main": "main.js"}',
    "node_modules/pad/main.js": "module.exports = value => String(value).padStart(8);",
}
BUNDLE = [
    "src/app.tsx",
    "--bundle",
    "--minify",
    "--sourcemap",
    "--splitting",
    "--format=esm",
    "--outdir=dist",
]


def in_two_folders(world, *words):
    """Really runs in each, and checks that all comes out the same. Returns the outputs."""
    other = world.root / "a much longer/path"
    shutil.copytree(world.work, other)
    runs = [world.reported("wasm", "-q", "--no-cache", *words, cwd=at) for at in (".", other)]
    assert runs[0].returncode == 0, runs[0].stderr
    assert runs[0].report["fuel_used"] == runs[1].report["fuel_used"] > 0
    assert (runs[0].stdout, runs[0].stderr) == (runs[1].stdout, runs[1].stderr)
    outputs = contents(world.work / "dist")
    assert outputs == contents(other / "dist")
    for folder in (world.work, other):
        shutil.rmtree(folder / "dist")
    outcomes = [world.reported("wasm", *words, cwd=at).outcome for at in (".", ".", other)]
    assert outcomes == ["miss", "hit", "hit"]
    assert contents(other / "dist") == outputs
    return outputs


def test_esbuild_gives_the_bytes_of_native_esbuild(world):
    packages = npm_packages(f"esbuild@{ESBUILD}", f"@esbuild/wasi-preview1@{ESBUILD}")
    world.write(PROJECT)
    world.call(packages / ".bin/esbuild", *BUNDLE, check=True)
    native = contents(world.work / "dist")
    shutil.rmtree(world.work / "dist")
    module = packages / "@esbuild/wasi-preview1/esbuild.wasm"
    assert in_two_folders(world, module, "--in", ".", "--out", "dist", "--", *BUNDLE) == native
    assert {"app.js", "app.css", "app.js.map"} < native.keys()


def test_a_c_program_reads_and_writes_files(world, build_c):
    world.write({"src/a.txt": "quiet words\n" * 20_000})
    words = ["--in", "src", "--out", "dist", "--", "src/a.txt", "dist/a.txt"]
    outputs = in_two_folders(world, build_c(EXAMPLES / "upper.c"), *words)
    assert outputs == {"a.txt": b"QUIET WORDS\n" * 20_000}
