"""docs/api.md is true, and names all that is public."""

import re
import shutil
import sys

import pytest

import snapcache
from support.world import REPOSITORY, need_overlay

PAGE = (REPOSITORY / "docs/api.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.S)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_runs_and_prints_nothing(example, world):
    need_overlay()
    shutil.copytree(REPOSITORY / "examples/wasm", world.work / "project")
    world.write({"project/src/a.txt": "a\n"})
    result = world.call(sys.executable, "-c", f"import snapcache\n{example}", check=True)
    assert (result.stdout, result.stderr) == (b"", b"")


def test_every_public_name_is_documented():
    text = PAGE + (REPOSITORY / "docs/backends.md").read_text()
    members = [name for kind in (snapcache.Sandbox, snapcache.Files) for name in vars(kind)]
    names = [name for name in (*snapcache.__all__, *members) if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []
