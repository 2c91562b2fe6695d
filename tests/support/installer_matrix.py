"""A workspace for each installer, with a build step, a generated file, and a dependency to bump."""

import json
from collections.abc import Callable
from typing import NamedTuple

from support.tool_matrix import BERRY


class Installer(NamedTuple):
    # The files, given the dependency's version.
    files: Callable[[str], dict[str, str]]
    # Writes the lockfile, and nothing else that git does not ignore.
    lock: str
    # What `--setup auto` makes of the lockfile.
    setup: str
    # Prints the dependency's version as it is loaded and as it was generated, then 42.
    check: str
    # Adds a package, and prints True or true with its help.
    add: str
    versions: tuple[str, str]
    node_package: str = ""
    python_package: str = ""


_IGNORED = "node_modules\n.venv\n.pnp.*\n.yarn\ngenerated.*\n*.egg-info\n*.so\nbuild\n__pycache__\n"
_GENERATOR = """
const version = require('ms/package.json').version
const source = `export const version: string = '${version}'`
const { code } = require('esbuild').transformSync(source, { loader: 'ts', format: 'cjs' })
require('fs').writeFileSync('generated.js', code)
"""
_NODE_CHECK = """
console.log(require('ms/package.json').version, require('./generated.js').version)
require('esbuild').transformSync('1')
"""


def _node(link="workspace:*", more=None, **fields):
    def files(version):
        manifest = {
            "name": "sample",
            "private": True,
            "workspaces": ["packages/*"],
            "scripts": {"postinstall": "node generate.js", "check": "node check.js && answer"},
            "dependencies": {"esbuild": "0.25.10", "ms": version, "answer": link},
        }
        return {
            ".gitignore": _IGNORED,
            "package.json": json.dumps(manifest | fields, indent=2) + "\n",
            "generate.js": _GENERATOR,
            "check.js": _NODE_CHECK,
            "packages/answer/package.json": json.dumps(
                {"name": "answer", "version": "1.0.0", "bin": {"answer": "cli.js"}}
            ),
            # Not executable, which the installer mends.
            "packages/answer/cli.js": "#!/usr/bin/env node\nconsole.log(42)\n",
            **(more or {}),
        }

    return files


def _for_node(files, lock, setup, run, add, package="", node="node"):
    use = f"{add} isarray@2.0.5 >&2 && {node} -p 'require(\"isarray\")([])'"
    return Installer(files, lock, setup, f"{run} check", use, ("2.1.2", "2.1.3"), package)


def _pnpm(package, **fields):
    settings = "packages:\n  - packages/*\nonlyBuiltDependencies:\n  - esbuild\n"
    files = _node(more={"pnpm-workspace.yaml": settings}, **fields)
    lock, setup = "pnpm install --lockfile-only", "pnpm install --frozen-lockfile"
    return _for_node(files, lock, setup, "pnpm -s run", "pnpm add -w", package)


def _berry(linker):
    files = _node(more={".yarnrc.yml": f"nodeLinker: {linker}\n"})
    lock = "touch yarn.lock; yarn install --mode update-lockfile --no-immutable"
    setup = "yarn install --immutable"
    return _for_node(files, lock, setup, "yarn run", "yarn add", BERRY, "yarn node")


_EXTENSION = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "native"};
PyMODINIT_FUNC PyInit_native(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "answer", 42);
    return made;
}
"""
_BUILD = """
import pathlib, re, setuptools
(version,) = re.findall(r"idna==([\\d.]+)", pathlib.Path("pyproject.toml").read_text())
pathlib.Path("src/sample/generated.py").write_text(f"version = {version!r}\\n")
native = setuptools.Extension("sample.native", ["native.c"], extra_compile_args=["-g0"])
setuptools.setup(ext_modules=[native])
"""
_MAIN = """
import idna
from sample import generated, native
def main():
    print(idna.__version__, generated.version)
    print(native.answer)
"""
_PROJECT = """
[project]
name = "sample"
version = "1.0"
requires-python = ">=3.11"
dependencies = ["idna==%s"]
scripts = {sample = "sample:main"}
"""
_SETUPTOOLS = '[build-system]\nrequires = ["setuptools==80.9.0"]\n'
_POETRY = """
[tool.poetry]
packages = [{include = "sample", from = "src"}]
build = {script = "make.py", generate-setup-file = false}
[build-system]
requires = ["poetry-core", "setuptools==80.9.0"]
build-backend = "poetry.core.masonry.api"
"""


def _python(backend, more):
    return lambda version: {
        ".gitignore": _IGNORED,
        "pyproject.toml": _PROJECT % version + backend,
        "native.c": _EXTENSION,
        "src/sample/__init__.py": _MAIN,
        **more,
    }


def _for_python(files, lock, setup, run, add, package=""):
    use = f"{add} six==1.17.0 >&2 && {run}python -c 'import six; print(six.PY3)'"
    return Installer(files, lock, setup, f"{run}sample", use, ("3.8", "3.10"), "", package)


_IN_PLACE = _BUILD.replace("[native])", '[native], script_args=["build_ext", "--inplace"])')

INSTALLERS = {
    "npm": _for_node(
        _node("1.0.0"), "npm install --package-lock-only --ignore-scripts", "npm ci",
        "npm -s run", "npm install",
    ),
    "pnpm": _pnpm("pnpm@10.18.0"),
    "corepack": _pnpm("corepack@0.34.0", packageManager="pnpm@9.15.9"),
    "yarn-1": _for_node(
        _node("1.0.0"), "yarn install --ignore-scripts", "yarn install --frozen-lockfile",
        "yarn -s run", "yarn add -W", "yarn@1.22.22",
    ),
    "berry-pnp": _berry("pnp"),
    "berry-node-modules": _berry("node-modules"),
    "bun": _for_node(
        _node(), "bun install --lockfile-only --ignore-scripts", "bun install --frozen-lockfile",
        "bun --silent run", "bun add", "bun@1.5.0",
    ),
    "pip": _for_python(
        _python(_SETUPTOOLS, {"setup.py": _BUILD, "requirements.txt": "-e .\n"}), "true",
        "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt", ".venv/bin/",
        ".venv/bin/pip install",
    ),
    "uv": _for_python(
        _python(_SETUPTOOLS, {"setup.py": _BUILD}), "uv lock", "uv sync --locked", ".venv/bin/",
        "uv add",
    ),
    "poetry": _for_python(
        _python(_POETRY, {"make.py": _IN_PLACE}), "POETRY_VIRTUALENVS_IN_PROJECT=1 poetry lock",
        "poetry install", "poetry run ", "poetry add", "poetry==2.5.3",
    ),
}  # fmt: skip
