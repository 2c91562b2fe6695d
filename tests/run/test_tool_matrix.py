"""Real tools, with their default caches and no settings. docs/tools.md shows this table."""

import os
import re
from pathlib import Path

import pytest

from support import tool_matrix
from support.tool_matrix import TOOLS
from support.tools import need, npm_packages, python_packages
from support.world import REPOSITORY

# The tools' own calls home, which have nothing to do with the build.
QUIET = {"NEXT_TELEMETRY_DISABLED": "1", "YARN_ENABLE_TELEMETRY": "0", "DO_NOT_TRACK": "1"}


class Checkout:
    """Each has a home folder and a CI job of its own."""

    def __init__(self, world, tool, place, job):
        self.world, self.tool, self.folder = world, tool, world.root / place
        home, modules = world.root / f"home-{job}", npm_packages(*tool_matrix.NODE)
        folders = [modules / ".bin", python_packages(*tool_matrix.PYTHON), world.env["PATH"]]
        if tool.variant == "Berry":
            folders.insert(0, npm_packages(tool_matrix.BERRY) / ".bin")
        self.env = {
            **QUIET,
            "HOME": str(home),
            "PATH": os.pathsep.join(map(str, folders)),
            "TMPDIR": str(world.root / "tmp"),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            # Python's default, which some hosts turn off.
            "PYTHONDONTWRITEBYTECODE": None,
            "GITHUB_RUN_ID": f"700000{job}",
            "GITHUB_SHA": str(job) * 40,
        }
        for folder in (home, world.root / "tmp"):
            folder.mkdir(exist_ok=True)
        world.write({f"../{place}/{name}": text for name, text in tool.files.items()})
        if "package.json" in tool.files and not tool.setup:
            (self.folder / "node_modules").mkdir()
            for name in ("next", "react", "react-dom"):
                (self.folder / "node_modules" / name).symlink_to(modules / name)
        if not any((Path(folder) / tool.command.split()[0]).exists() for folder in folders):
            need(tool.command.split()[0])
        self.sh(tool.setup)

    def sh(self, line):
        return self.world.sh(line, cwd=self.folder, env=self.env)

    def run(self):
        words = self.tool.command.split()
        return self.world.reported("run", "-q", "--", *words, cwd=self.folder, env=self.env)


def is_replayed(result, by_subtasks):
    assert result.returncode == 0, result.stderr
    counts = result.report["subtasks"]
    return result.outcome == "hit" or (by_subtasks and counts["hit"] > counts["miss"])


@pytest.mark.slow
@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.label.replace("`", ""))
def test_a_tool_hits_here_and_elsewhere_and_is_right_after_an_edit(world, tool):
    here = Checkout(world, tool, "work", 1)
    first = here.run()
    assert first.outcome == ("uncached" if tool.keeps_times else "miss"), (
        first.reason,
        first.stderr,
    )

    here.sh(f"rm -rf {tool.outputs}")
    clean = here.run()
    assert is_replayed(clean, tool.keeps_times), clean.reason

    # A hit leaves what the first run left, so the next is the second of a plain series.
    repeats = [here.run() for _ in range(tool.hits_on - 1)]
    assert repeats[-1].outcome == "hit", [result.reason for result in repeats]

    there = Checkout(world, tool, "another/place/work", 2)
    result = there.run()
    if tool.elsewhere in ("hit", "subtasks"):
        assert is_replayed(result, tool.elsewhere == "subtasks"), result.reason
    else:
        assert re.search(rf"another checkout \(\S*{tool.elsewhere}", result.reason), result.reason
        assert here.sh(f"grep -rlaF {here.folder} {tool.outputs} || true")
    assert not there.sh(f"grep -rlaF {here.folder} . || true")

    for checkout in (here, there):
        source = checkout.folder / tool.source
        source.write_text(source.read_text().replace("111", "2222") + tool.breakage)
        result = checkout.run()
        if tool.breakage:
            assert result.returncode != 0
        else:
            assert result.returncode == 0, result.stderr
            assert "2222" in checkout.sh(tool.probe)


def test_the_docs_table_is_the_tested_one():
    page = (REPOSITORY / "docs/tools.md").read_text()
    rows = re.findall(r"^\| (`.+?) \| run (\d) \| (hit|subtasks|no)\b", page, re.M)
    kinds = [tool.elsewhere if tool.elsewhere in ("hit", "subtasks") else "no" for tool in TOOLS]
    assert rows == [(t.label, str(t.hits_on), kind) for t, kind in zip(TOOLS, kinds, strict=True)]


@pytest.mark.slow
def test_c8_adds_to_its_old_data_if_its_settings_say_so(world):
    here = Checkout(world, next(t for t in TOOLS if t.command.startswith("c8")), "work", 1)
    world.write({".c8rc.json": '{"clean": false}'})
    assert "hit" not in [here.run().outcome for _ in range(3)]
