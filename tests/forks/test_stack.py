"""A stack reads, and is copied, as the kernel mounts it."""

import os
import random

import pytest

from snapcache.backends.copy.files import copy_out
from snapcache.backends.overlay.backend import Overlay
from snapcache.backends.stack import Layer, Stack
from support.world import tree_of

PATHS = ["a", "b", *(f"{x}/{y}" for x in "ab" for y in "ab"), "a/a/a", "a/b/a", "b/a/b"]


def fill(folder, chance):
    folder.mkdir(exist_ok=True)
    for path in map(folder.joinpath, PATHS):
        if path.parent.is_dir() and path.parent.resolve() == path.parent:
            kind = chance.choice(["folder"] * 4 + ["file", "link", "none"])
            if kind == "folder":
                path.mkdir()
            elif kind == "file":
                path.write_text(folder.name)
            elif kind == "link":
                path.symlink_to(".")
    return bytes(folder)


@pytest.mark.parametrize("seed", range(25))
def test_equals_an_overlay(world, seed):
    chance = random.Random(seed)

    def some_paths():
        return list(map(os.fsencode, chance.sample(PATHS, chance.randrange(4))))

    layers = [Layer(fill(world.root / f"layer{n}", chance), some_paths()) for n in range(3)]
    stack = Stack(fill(world.work, chance), layers, some_paths())
    copy_out(stack, b"", bytes(world.root / "copy"))
    with Overlay(bytes(world.work), (bytes(world.cache),), in_ram=True, stack=stack) as overlay:
        overlay.call(lambda: None)
        assert tree_of(os.fsdecode(overlay.view)) == tree_of(world.root / "copy")
