"""docs/api.md is true, and names all that is public."""

import inspect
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


def parts_of(public):
    """The members, fields and arguments that a caller could come to rely on."""
    if inspect.isfunction(public):
        return list(inspect.signature(public).parameters)[public.__qualname__.count(".") :]
    if not inspect.isclass(public):
        return []
    parts = list(getattr(public, "__dataclass_fields__", ()))
    for name, member in vars(public).items():
        if not name.startswith("_"):
            # A storage's methods are called by position, and with `append=`.
            parts += [name] if public is snapcache.Storage else [name, *parts_of(member)]
    return parts


def test_every_public_name_argument_and_field_is_documented():
    text = re.sub(r"(?s)```.*?```", "", PAGE + (REPOSITORY / "docs/backends.md").read_text())
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`]+`", text))))
    parts = [part for name in snapcache.__all__ for part in parts_of(getattr(snapcache, name))]
    assert [name for name in (*snapcache.__all__, *parts) if name not in quoted] == []
