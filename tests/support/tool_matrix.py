"""The tools of docs/tools.md, each with a small project whose source holds the number 111."""

import json
from typing import NamedTuple

from support import projects
from support.tools import NODE_PACKAGES

NODE = (
    *NODE_PACKAGES,
    *("bun@1.5.0", "c8@10.1.3", "jest@29.7.0", "nyc@17.1.0", "prettier@3.10.3", "rollup@4.71.1"),
    *("next@15.5.31", "react@19.3.1", "react-dom@19.3.1", "vitest@3.2.7", "yarn@1.22.22"),
    *("webpack@5.114.4", "webpack-cli@6.0.1"),
)
BERRY = "@yarnpkg/cli-dist@4.19.0"
PYTHON = ("meson==1.13.1", "pytest==9.0.1", "pytest-cov==7.1.0", "sphinx==9.0.4")


class Tool(NamedTuple):
    command: str
    files: dict
    source: str
    # What a clean build removes.
    outputs: str
    # The run by which it hits when it is simply repeated.
    hits_on: int
    # Prints what the number has become. Without it, the command must fail on `breakage`.
    probe: str = ""
    breakage: str = ""
    setup: str = ""
    # What a second checkout gets: "hit", "subtasks", or a miss since this output holds the path.
    elsewhere: str = "hit"
    # Its builder keeps times, so a run that builds has only subtasks.
    keeps_times: bool = False
    # Tells two rows of one command apart.
    variant: str = ""

    @property
    def label(self):
        return f"`{self.command}`" + (f" ({self.variant})" if self.variant else "")


_TS = projects.typescript(5)
_SCRIPT = {
    "package.json": json.dumps({"name": "sample", "scripts": {"build": "node build.js"}}),
    "build.js": "const fs = require('fs'); fs.writeFileSync('out.js', fs.readFileSync('n.js'))\n",
    "n.js": "111\n",
}
_BUNDLE = {
    "package.json": '{"name": "sample"}',
    "src/index.js": 'import { n } from "./n.js";\nconsole.log(n);\n',
    "src/n.js": "export const n = 111;\n",
}
_TESTED = {
    "package.json": '{"name": "sample"}',
    "n.js": "exports.n = 111;\n",
    "n.test.js": 'test("n", () => expect(require("./n.js").n).toBeGreaterThan(0));\n',
    "check.js": 'require("assert")(require("./n.js").n);\n',
}
_SITE = {
    "package.json": '{"name": "sample"}',
    "pages/index.js": "export default function Home() { return <p>number 111</p>; }\n",
}
_PAGES = {"docs/conf.py": 'project = "sample"\n', "docs/index.rst": "Title\n=====\n\nNumber 111.\n"}
_MESON = {
    **projects.C,
    "meson.build": "project('app', 'c')\nexecutable('app', 'main.c', 'number.c')\n",
}
_RUST = {
    **projects.RUST,
    "src/main.rs": projects.RUST["src/main.rs"] + "#[test] fn holds() {}\n",
}
_GO = {
    **projects.GO,
    "main_test.go": 'package main\n\nimport "testing"\n\nfunc TestA(*testing.T) {}\n',
}
_ZERO, _PY_ZERO = "exports.n = 0;\n", "number = lambda: 0\n"


def _script(manager, hits_on, **more):
    return Tool(f"{manager} run build", _SCRIPT, "n.js", "out.js", hits_on, "cat out.js", **more)


def _python(command, outputs, hits_on, breakage=_PY_ZERO, **more):
    return Tool(command, projects.PYTHON, "numbers_of.py", outputs, hits_on, "", breakage, **more)


def _c(command, outputs, hits_on, probe="./app", files=projects.C, **more):
    return Tool(command, files, "number.c", outputs, hits_on, probe, **more)


TOOLS = [
    Tool("npm run build", _TS, "src/m0.ts", "dist", 2, "cat dist/m0.js"),
    _script("pnpm", 2),
    _script("yarn", 3, variant="1"),
    _script("yarn", 2, setup="touch yarn.lock && yarn install --no-immutable", variant="Berry"),
    _script("bun", 3),
    Tool("tsc", _TS, "src/m0.ts", "dist", 2, "cat dist/m0.js"),
    Tool(
        "tsc -b",
        projects.typescript(5, composite=True, rootDir="src"),
        "src/m0.ts",
        "dist *.tsbuildinfo",
        3,
        "cat dist/m0.js",
    ),
    Tool("vite build", projects.WEB, "src/n.js", "dist", 2, "cat dist/assets/*.js"),
    Tool("webpack --mode production", _BUNDLE, "src/n.js", "dist", 3, "cat dist/main.js"),
    Tool("rollup src/index.js --dir dist", _BUNDLE, "src/n.js", "dist", 3, "cat dist/index.js"),
    Tool("esbuild src/index.js --bundle --outdir=out", _BUNDLE, "src/n.js", "out", 2, "cat out/*"),
    Tool(
        "next build",
        _SITE,
        "pages/index.js",
        ".next",
        3,
        "cat .next/server/pages/index.html",
        elsewhere=".next/",
    ),
    Tool("eslint src", projects.WEB, "src/n.js", "", 2, breakage="export const m = 1\n"),
    Tool("prettier --check src", _BUNDLE, "src/n.js", "", 2, breakage="let   m\n"),
    Tool("jest", _TESTED, "n.js", "", 2, breakage=_ZERO),
    Tool("jest --coverage", _TESTED, "n.js", "coverage", 3, breakage=_ZERO, elsewhere="coverage/"),
    Tool("vitest run --globals", _TESTED, "n.js", "", 2, breakage=_ZERO),
    Tool("c8 node check.js", _TESTED, "n.js", "coverage", 3, breakage=_ZERO, elsewhere="coverage/"),
    Tool(
        "nyc node check.js",
        _TESTED,
        "n.js",
        ".nyc_output",
        3,
        breakage=_ZERO,
        elsewhere=".nyc_output/",
    ),
    _python("pytest", ".pytest_cache", 3),
    _python("pytest --junitxml=report.xml", ".pytest_cache report.xml", 3),
    _python(
        "pytest --cov --cov-report=xml --cov-report=html",
        ".pytest_cache .coverage coverage.xml htmlcov",
        3,
        elsewhere="cov",
    ),
    _python("mypy numbers_of.py", "", 2, "n: str = 1\n"),
    _python("ruff check", "", 2, "undefined_name\n"),
    Tool(
        "sphinx-build docs out",
        _PAGES,
        "docs/index.rst",
        "out",
        3,
        "cat out/index.html",
        elsewhere="out/.doctrees/",
    ),
    _c("make", "app *.o", 3),
    _c(
        "cmake --build build",
        "build/app build/CMakeFiles/app.dir/*.o",
        3,
        "build/app",
        setup="cmake -GNinja -Bbuild",
        elsewhere="subtasks",
        keeps_times=True,
        variant="Ninja",
    ),
    _c(
        "meson compile -C build",
        "build/app build/app.p/*.o",
        3,
        "build/app",
        _MESON,
        setup="meson setup --buildtype=release build",
        elsewhere="subtasks",
        keeps_times=True,
    ),
    _c("gcc main.c number.c -o app", "app", 2),
    _c("clang main.c number.c -o app", "app", 2),
    Tool(
        "cargo build",
        _RUST,
        "src/main.rs",
        "target",
        3,
        "target/debug/app",
        setup="cargo generate-lockfile",
        elsewhere="target/",
    ),
    Tool(
        "cargo test",
        _RUST,
        "src/main.rs",
        "target",
        3,
        breakage="#[test] fn no() { panic!() }\n",
        setup="cargo generate-lockfile",
        elsewhere="target/",
    ),
    Tool("go build -trimpath", _GO, "main.go", "app", 3, "./app 2>&1"),
    Tool("go test ./...", _GO, "main.go", "", 2, breakage="func init() { panic(1) }\n"),
    Tool("javac -d out src/App.java", projects.JAVA, "src/App.java", "out", 3, "java -cp out App"),
]
