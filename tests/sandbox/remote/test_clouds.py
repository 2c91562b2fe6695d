"""Runs `cloud_cases.py` where there is nothing but loopback, so that no SDK can reach its cloud."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.tools import lacking, need
from support.world import REPOSITORY, need_overlay


@pytest.mark.slow
@pytest.mark.parametrize("cases", ["suite", "not suite"])
@pytest.mark.parametrize("cloud", ["vercel", "daytona"])
def test_with_the_real_sdk_and_a_stand_in(cloud, cases):
    need("unshare", "nsenter", "ip", "/usr/bin/python3")
    need_overlay()
    if not find_spec(cloud):
        lacking(f"the extra `{cloud}` is not installed")
    cut_off = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
    cut_off += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    file = Path(__file__).with_name("cloud_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", file, "-k", f"{cloud} and {cases}"]
    done = subprocess.run([*cut_off, *command], cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr
