"""The transcripts of the README and the guides, typed into one shell for each page."""

import re
import shutil
import subprocess

import pytest

from support.tools import need
from support.world import REPOSITORY, need_overlay

C, NODE = ("make", "cc"), ("node", "npm")
# The tools that each page needs.
QUICK = {
    "README.md": C,
    "examples/README.md": (),
    "docs/ci.md": C,
    "docs/guides/c.md": (*C, "cmake", "ninja"),
    "docs/guides/migrating.md": C,
    "docs/guides/misses.md": C,
    "docs/guides/python.md": ("uv",),
}
SLOW = {"docs/guides/javascript.md": NODE, "docs/guides/worktrees.md": (*NODE, "git")}
BUILT = shutil.ignore_patterns("*.o", "primes", "build", "dist", "node_modules", ".*", "__*")
IDENTITY = {
    f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}


def steady(text):
    """Without what differs between machines: times, ids, and the size of an install."""
    text = re.sub(r", [\d.]+ m?s saved", "", text)
    return re.sub(r"\b[\d.]+ ?m?s\b|\b[0-9a-f]{12}\b|[\d,]+(?= files materialized)", "N", text)


def steps_of(page):
    """[(a command, what it prints)]"""
    blocks = re.findall(r"```console\n(.*?)```", (REPOSITORY / page).read_text(), re.S)
    return re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks), re.M)


def typed(world, lines):
    """What each line prints, up to the first that fails."""
    shutil.copytree(REPOSITORY / "examples", world.work / "examples", ignore=BUILT)
    script = "".join(f"{{ {line}\n}} || {{ echo FAILED; exit; }}; printf '\\0'\n" for line in lines)
    env = IDENTITY | {"TMPDIR": str(world.root / "tmp")}
    (world.root / "tmp").mkdir()
    return world.sh(script, env=env, stderr=subprocess.STDOUT).removesuffix("\0").split("\0")


@pytest.mark.parametrize(
    "page", [*QUICK, *(pytest.param(page, marks=pytest.mark.slow) for page in SLOW)]
)
def test_the_transcript_is_real(world, page):
    need(*(QUICK | SLOW)[page])
    need_overlay()
    lines, shown = zip(*steps_of(page), strict=True)
    said = typed(world, lines)
    for line, expected, actual in zip(lines, shown, said, strict=True):
        # `why` lists subtasks by how long they took.
        order = sorted if line.startswith("snapcache why") else list
        assert order(steady(actual).splitlines()) == order(steady(expected).splitlines()), line
    assert "snapcache: hit" in "".join(said)


def test_every_guide_is_played():
    guides = {str(page.relative_to(REPOSITORY)) for page in REPOSITORY.glob("docs/guides/*.md")}
    assert guides <= {*QUICK, *SLOW}
