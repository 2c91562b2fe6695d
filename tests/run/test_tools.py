"""Real tools, with their default caches and settings."""

import json
import os
import subprocess

import pytest

from support import projects
from support.tools import need, node_tools
from support.world import tree_of

TS = projects.typescript(5)


@pytest.fixture
def project(world):
    world.env["PATH"] = f"{node_tools() / '.bin'}:{world.env['PATH']}"
    # Python's default, which some hosts turn off.
    world.env.pop("PYTHONDONTWRITEBYTECODE", None)
    return world


def run(world, command):
    return world.reported("run", "-q", "--", *command.split())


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


def test_a_file_that_a_test_fills_in_is_no_report(project):
    test = "import os\ndef test_a():\n    os.stat('a.txt')[6] > 4 or open('a.txt', 'w')"
    project.write({"test_a.py": test, "a.txt": "todo"})
    assert run(project, "pytest -q").outcome == "miss"
    project.write({"a.txt": "my own work"})
    project.sh("rm -r .pytest_cache")
    assert (run(project, "pytest -q").outcome, project.read("a.txt")) == ("miss", "my own work")


def test_pythons_tools_pass_over_each_others_caches(project):
    project.write(projects.PYTHON)
    project.sh("mkdir ../other; cp -r . ../other/work")
    for folder, outcome in ((".", "miss"), ("../other/work", "hit")):
        for command in ("ruff check", "mypy numbers_of.py", "pytest -q", "ruff format --check"):
            result = project.reported("run", "--", *command.split(), cwd=folder)
            assert result.outcome == outcome, (command, result.reason)
