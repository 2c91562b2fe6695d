"""A run that lacks tools ends with one line that says how to get them."""

import os
import re
import shutil
import sys

import pytest

from support.world import REPOSITORY

SAMPLE = """
import pytest
from support.tools import lacking, need

@pytest.mark.parametrize("tool", ["sh", "no-such-tool", "nor-this-one"])
def test_tool(tool):
    need(tool)

def test_host():
    lacking("this host denies user namespaces")
"""


def lines_of_pytest(world, *options, ci=None):
    world.write({"test_sample.py": SAMPLE})
    shutil.copy(REPOSITORY / "tests/conftest.py", world.work)
    env = {"PYTHONPATH": str(REPOSITORY / "tests"), "CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = world.call(sys.executable, "-m", "pytest", *options, env=env)
    assert done.stderr == b""
    return done.stdout.decode().splitlines()


@pytest.mark.parametrize("options", [(), ("-p", "xdist.plugin", "-n1")], ids=["alone", "xdist"])
def test_the_last_line_counts_the_tests_that_lack_tools(world, options):
    *others, summary, last = lines_of_pytest(world, *options)
    assert "1 passed, 3 skipped" in summary
    assert last.startswith("2 tests were skipped for lack of tools; ")
    assert os.access(REPOSITORY / re.search(r"scripts/\S+", last)[0], os.X_OK)
    assert not any("lack of tools" in line for line in others)


def test_there_is_no_such_line_if_no_tool_was_lacking(world):
    assert "1 skipped" in lines_of_pytest(world, "-k", "test_host")[-1]


def test_in_ci_they_fail(world):
    assert "3 failed, 1 passed" in lines_of_pytest(world, ci="true")[-1]
