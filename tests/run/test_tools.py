"""Real tools, with their default caches and settings. docs/tools.md shows this table."""

import json
import os
import re
import subprocess
from typing import NamedTuple

import pytest

from support import projects
from support.tools import need, node_tools
from support.world import REPOSITORY, tree_of


class Tool(NamedTuple):
    command: str
    files: dict
    source: str
    hits_on: int
    # Prints what the project's number has become, or fails if the tool has not seen `breakage`.
    probe: str = ""
    breakage: str = ""
    setup: str = ""
    # That of a run which builds something. ninja's log holds times, so only subtasks are stored.
    outcome: str = "miss"


TS = projects.typescript(5)
TOOLS = [
    Tool("npm run build", TS, "src/m0.ts", 2, "cat dist/m0.js"),
    Tool("vite build", projects.WEB, "src/n.js", 2, "cat dist/assets/*.js"),
    Tool("esbuild src/main.js --bundle --outdir=out", projects.WEB, "src/n.js", 2, "cat out/*.js"),
    Tool("pnpm run build", TS, "src/m0.ts", 3, "cat dist/m0.js"),
    Tool(
        "tsc -b",
        projects.typescript(5, composite=True, rootDir="src"),
        "src/m0.ts",
        3,
        "cat dist/m0.js",
    ),
    Tool("eslint src", projects.WEB, "src/n.js", 2, breakage="export const m = 1\n"),
    Tool("pytest", projects.PYTHON, "numbers_of.py", 3, breakage="number = lambda: 0\n"),
    Tool("ruff check", projects.PYTHON, "numbers_of.py", 3, breakage="undefined_name\n"),
    Tool("mypy numbers_of.py", projects.PYTHON, "numbers_of.py", 2, breakage="n: str = 1\n"),
    Tool("make", projects.C, "number.c", 3, "./app"),
    Tool(
        "cmake --build build",
        projects.C,
        "number.c",
        3,
        "build/app",
        setup="cmake -GNinja -Bbuild",
        outcome="uncached",
    ),
    Tool("cargo build", projects.RUST, "src/main.rs", 3, "target/debug/app"),
    Tool("go build", projects.GO, "main.go", 3, "./app 2>&1"),
    Tool("javac -d out src/App.java", projects.JAVA, "src/App.java", 3, "java -cp out App"),
]


@pytest.fixture
def project(world):
    world.env["PATH"] = f"{node_tools() / '.bin'}:{world.env['PATH']}"
    # Python's default, which some hosts turn off.
    world.env.pop("PYTHONDONTWRITEBYTECODE", None)
    return world


def run(world, command):
    return world.reported("run", "-q", "--", *command.split())


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.command)
def test_is_stored_then_hits_and_is_right_after_an_edit(project, tool):
    if not (node_tools() / ".bin" / tool.command.split()[0]).exists():
        need(tool.command.split()[0])
    project.write(tool.files)
    project.sh(tool.setup)
    runs = [run(project, tool.command) for _ in range(tool.hits_on)]
    story = [(result.outcome, result.reason, result.stderr) for result in runs]
    assert (runs[0].outcome, runs[-1].outcome) == (tool.outcome, "hit"), story

    edited = project.read(tool.source).replace("111", "222") + tool.breakage
    project.write({tool.source: edited})
    result = run(project, tool.command)
    if tool.breakage:
        assert result.returncode != 0
    else:
        assert (result.outcome, result.returncode) == (tool.outcome, 0), result.reason
        assert "222" in project.sh(tool.probe)


def test_the_docs_table_is_the_tested_one():
    rows = re.findall(r"^\| `(.+?)` \| run (\d)", (REPOSITORY / "docs/tools.md").read_text(), re.M)
    assert rows == [(tool.command, str(tool.hits_on)) for tool in TOOLS]


BUILDS = {
    "make -j2": (projects.brotli_sources, "common/constants.c", "rm -f libbrotli.so */*.o"),
    "tsc": (lambda: projects.typescript(200), "src/m7.ts", "rm -rf dist"),
    "vite build": (lambda: projects.WEB, "src/n.js", "rm -rf dist"),
    "esbuild src/main.js --bundle --outdir=out": (lambda: projects.WEB, "src/n.js", "rm -rf out"),
    "pytest -q": (lambda: projects.PYTHON, "numbers_of.py", "rm -rf .pytest_cache"),
}


@pytest.mark.parametrize("command", BUILDS)
def test_a_hit_leaves_the_files_of_a_plain_run(project, command):
    make_files, source, clean = BUILDS[command]
    need("make", "cc")
    project.write(make_files())

    def files():
        return tree_of(project.work, skip=("__pycache__",))

    project.sh(command, stderr=subprocess.STDOUT)
    plain = files()
    project.sh(clean)
    assert files() != plain
    first = run(project, command)
    assert first.outcome == "miss", first.reason

    project.sh(clean)
    hit = run(project, command)
    assert hit.outcome == "hit", hit.reason
    assert (hit.stdout, hit.stderr) == (first.stdout, first.stderr)
    assert files() == plain

    original = project.read(source)
    project.write({source: original + "\n\n"})
    project.sh(clean)
    edited = run(project, command)
    assert (edited.outcome, edited.reason) == ("miss", f"{source} changed")

    project.write({source: original})
    project.sh(clean)
    assert run(project, command).outcome == "hit"
    assert files() == plain


def test_a_node_build_serves_another_checkout(project):
    project.write(TS)
    project.sh("cp -r . ../second")
    assert run(project, "npm run build").outcome == "miss"
    other = project.reported("run", "--", "npm", "run", "build", cwd="../second")
    assert other.outcome == "hit", other.reason
    assert os.fsencode(project.work) not in other.stdout
    assert tree_of(project.root / "second") == tree_of(project.work)


@pytest.mark.parametrize(
    ("more", "outcome"),
    [
        ({}, "hit"),
        ({"exclude": ["node_modules"]}, "uncached"),
        ({"exclude": ["./dist/**"]}, "hit"),
        ({"exclude": ["node_modules"], "include": ["src"]}, "hit"),
    ],
)
def test_tsc_fails_again_where_it_takes_its_outputs_for_sources(project, more, outcome):
    settings = {"compilerOptions": {"outDir": "dist", "declaration": True, "types": []}, **more}
    project.write({"tsconfig.json": json.dumps(settings), "src/a.ts": "export const a = 1;"})
    assert [run(project, "tsc").outcome for _ in range(2)] == ["miss", outcome]


def test_cargo_makes_its_home_on_first_use(project):
    need("cargo")
    project.write(projects.RUST)
    project.env["CARGO_HOME"] = str(project.root / "home/.cargo")
    assert run(project, "cargo build").reason == "no record of this command yet"
