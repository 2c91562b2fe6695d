"""The README's first command works, and the docs stay true."""

import re
import subprocess
import sys

import pytest

from support.world import REPOSITORY

README = (REPOSITORY / "README.md").read_text()
DOCS = sorted(REPOSITORY.glob("docs/**/*.md"))
OTHERS = ("README.md", "CONTRIBUTING.md", "examples/README.md", "store/FORMAT.md")
PAGES = [*DOCS, *(REPOSITORY / name for name in OTHERS)]


def test_the_first_command_shows_a_miss_and_then_a_hit():
    assert "scripts/demo" in README
    done = subprocess.run([REPOSITORY / "scripts/demo"], capture_output=True, text=True, check=True)
    assert re.findall(r"snapcache: (\w+)", done.stderr) == ["miss", "hit"]


def test_the_reference_is_current():
    made = subprocess.check_output([sys.executable, REPOSITORY / "scripts/reference.py"], text=True)
    assert made == (REPOSITORY / "docs/reference.md").read_text()


def test_the_example_settings_are_valid(world):
    example = re.search(r"```toml\n(.*?)```", (REPOSITORY / "docs/settings.md").read_text(), re.S)
    world.write({"snapcache.toml": example[1]})
    assert list(world.json("config")["tasks"]) == ["lint", "build"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert [page for page in DOCS if f"({page.relative_to(REPOSITORY)})" not in README] == []
