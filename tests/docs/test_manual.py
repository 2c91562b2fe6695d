"""The README's commands run as shown, and the docs stay true."""

import re
import shutil
import subprocess
import sys

import pytest

from support.tools import need
from support.world import REPOSITORY, need_overlay

README = (REPOSITORY / "README.md").read_text()
PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), REPOSITORY / "store/FORMAT.md"]


def steady(text):
    """Without what differs between two machines: durations, ids and counts."""
    return re.sub(r"\b\d[\d.,]*( ?(ms|s)\b)?|\b[0-9a-f]{12}\b", "N", text).strip()


def test_the_transcripts_are_real(world):
    need("node", "npm")
    need_overlay()
    shutil.copytree(REPOSITORY / "examples", world.work / "examples")
    world.sh("rm -rf examples/node/node_modules examples/node/dist")
    blocks = "".join(re.findall(r"```console\n(.*?)```", README, re.S))
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", blocks, re.M)
    assert len(steps) > 5
    folder = "."
    for line, shown in steps:
        if line.startswith("cd "):
            folder += "/" + line[3:]
        else:
            said = world.sh(line, cwd=folder, stderr=subprocess.STDOUT)
            assert steady(said) == steady(shown), line


def test_the_first_command_shows_a_miss_and_then_a_hit():
    assert "scripts/demo" in README
    done = subprocess.run([REPOSITORY / "scripts/demo"], capture_output=True, text=True, check=True)
    assert re.findall(r"snapcache: (\w+)", done.stderr) == ["miss", "hit"]


@pytest.mark.parametrize(
    ("folder", "line"),
    re.findall(
        r"^\| `(\w+)` \|.*\| `(.+)` \|$", (REPOSITORY / "examples/README.md").read_text(), re.M
    ),
)
def test_each_example_hits(world, folder, line):
    need("make", "cc", "npm")
    need_overlay()
    shutil.copytree(REPOSITORY / "examples" / folder, world.work, dirs_exist_ok=True)
    world.sh(line, stderr=subprocess.STDOUT)
    assert "snapcache: hit" in world.sh(line, stderr=subprocess.STDOUT)


def test_the_reference_is_current():
    made = subprocess.check_output([sys.executable, REPOSITORY / "scripts/reference.py"], text=True)
    assert made == (REPOSITORY / "docs/reference.md").read_text()


def test_the_example_settings_are_valid(world):
    example = re.search(r"```toml\n(.*?)```", (REPOSITORY / "docs/settings.md").read_text(), re.S)
    world.write({"snapcache.toml": example[1]})
    assert list(world.json("config")["tasks"]) == ["lint", "build"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert all(f"docs/{page.name}" in README for page in REPOSITORY.glob("docs/*.md"))
