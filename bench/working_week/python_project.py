"""Jinja from its source archive, with its own tests and its own settings for mypy."""

import functools
import os
import sys

from support.projects import _sources
from support.tools import made_once, python_packages
from working_week.lockfiles import locked
from working_week.project import Project, Setup

JINJA, UV = "3.1.6", "uv==0.13.15"
MARKUPSAFE = ("3.0.2", "3.0.3")
GROUPS = """
[dependency-groups]
dev = ["markupsafe=={}", "mypy==1.14.1", "pytest==8.3.4", "trio==0.27.0"]

[tool.uv]
environments = ["python_version >= '3.11'"]
"""
# It prints what the week's edits added, so a stale log shows.
TEST = """\
import sys
from importlib.metadata import version

import jinja2.ext
import jinja2.sandbox


def test_revisions(capsys):
    modules = [module for name, module in sys.modules.items() if name.startswith("jinja2.")]
    names = sorted(name for module in modules for name in vars(module) if "revision_" in name)
    assert jinja2.ext in modules
    with capsys.disabled():
        print(f"loaded:{version('markupsafe')}:{','.join(names)}:")
"""


def python():
    files = _sources(f"jinja2=={JINJA}", f"jinja2-{JINJA}/")
    files |= {".gitignore": ".venv\n__pycache__\n", "tests/test_revisions.py": TEST}
    variables = {
        "PATH": os.pathsep.join([str(python_packages(UV)), os.environ["PATH"]]),
        "UV_CACHE_DIR": str(made_once("the week's uv cache", lambda folder: None)),
        "UV_PYTHON": os.path.realpath(sys.executable),
    }

    @functools.cache
    def manifests(is_upgraded):
        groups = GROUPS.format(MARKUPSAFE[is_upgraded]).encode()
        own = {"pyproject.toml": files["pyproject.toml"] + groups}
        return own | locked(files | own, "uv sync", "uv.lock", **variables)

    plain = Setup(
        "uv, then plain",
        (".venv/bin/mypy", ".venv/bin/pytest -q"),
        ("uv sync --locked --offline",),
        manifests,
        caches=(".mypy_cache",),
    )
    return Project(
        title="Python",
        files=files,
        edited={
            "leaf": [f"src/jinja2/{name}.py" for name in ("ext", "sandbox", "loaders")],
            "shared": ["src/jinja2/utils.py", "src/jinja2/nodes.py"],
            "docs": ["README.md", "docs/api.rst"],
        },
        code="\n\ndef revision_NUMBER() -> int:\n    return NUMBER\n",
        comment="#",
        outputs=(".venv/lib/*/site-packages/markupsafe/*.*",),
        printed=r"loaded:\S+:|Success: .*|\d+ passed",
        plain=plain,
        peers=(plain,),
        at_most=0.7,
        aim=0.5,
        has_installer=True,
        variables=variables,
    )
