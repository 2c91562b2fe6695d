"""What the folders and the map say of the code is true."""

import ast
import re
import tomllib
from graphlib import TopologicalSorter

import grimp
import pytest

from support.world import REPOSITORY

PACKAGE = REPOSITORY / "snapcache"
CONTRACT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["importlinter"]
ROWS = [row.split(" | ") for row in CONTRACT["contracts"][0]["layers"]]
ROWS = [row for row in ROWS if (PACKAGE / row[0]).is_dir()]
FOLDERS = sorted(str(file.parent.relative_to(PACKAGE)) for file in PACKAGE.glob("*/**/__init__.py"))


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("snapcache", "snapcache_store", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def allowed_in(folder):
    """The top folders that its docstring lets it import."""
    module = ast.parse((PACKAGE / folder / "__init__.py").read_text())
    assert len(module.body) == 1, "quick_import runs no folder's __init__.py"
    line = ast.get_docstring(module)
    job, _, rule = line.partition(" May import ")
    assert job and rule and "\n" not in line
    named = set(re.findall(r"`(\w+)`", rule))
    if rule.startswith("what "):
        return allowed_in(*named)
    if "and below" in rule:
        lowest = max(number for number, row in enumerate(ROWS) if named & set(row))
        named.update(*ROWS[lowest + 1 :])
    return named


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_what_its_docstring_says(imports, folder):
    prefix = f"snapcache.{folder.replace('/', '.')}."
    used = {name for module in imports if module.startswith(prefix) for name in imports[module]}
    tops = {name.split(".")[1] for name in used if name.startswith("snapcache.")}
    assert tops & set(FOLDERS) <= {folder.partition("/")[0], *allowed_in(folder)}


def test_no_modules_import_each_other_in_a_circle(imports):
    """import-linter sees circles among siblings, but none through a package's own `__init__`."""
    assert set(TopologicalSorter(imports).static_order()) == set(imports)


def test_the_map_has_every_folder_in_the_order_of_the_layers():
    cells = re.findall(r"^\| (`\w+/`.*?) \|", (REPOSITORY / "CONTRIBUTING.md").read_text(), re.M)
    assert [re.findall(r"\w+", cell) for cell in cells] == ROWS
    assert set().union(*ROWS) == {folder for folder in FOLDERS if "/" not in folder}


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_paths_that_a_page_names_exist(page):
    for path in re.findall(r"`([a-z][\w/]*(?:/|\.py))`", (REPOSITORY / page).read_text()):
        assert (REPOSITORY / path).exists() or any(PACKAGE.rglob(path.rstrip("/"))), path
