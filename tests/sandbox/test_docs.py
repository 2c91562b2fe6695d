"""docs/api.md is true, and names all that is public."""

import inspect
import re
import shutil
import sys

import pytest

import snapcache
from support.world import REPOSITORY, need_overlay, tree_of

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


def test_the_example_of_eight_forks_rolls_back_seven_and_applies_one(world):
    need_overlay()
    shutil.copytree(REPOSITORY / "examples/agents", world.work, dirs_exist_ok=True)
    before = tree_of(world.work)
    output = world.call(sys.executable, "best_of_eight.py", check=True).stdout.decode()
    assert output.count("rolled back, and the server now says 3\n") == 7
    assert "sum(prices): passes, and the server now says 8\n" in output
    assert output.endswith("-    return prices[0]\n+    return sum(prices)\n")
    after = tree_of(world.work)
    assert [path for path in {*before, *after} if before.get(path) != after.get(path)] == [
        "project/rule.py"
    ]
    assert "sum(prices)" in world.read("project/rule.py")
