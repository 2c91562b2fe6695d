"""Simulates hosts that deny some calls, as Docker does: with a seccomp filter."""

import subprocess

from support.tools import made_once, need
from support.world import REPOSITORY

_SOURCE = REPOSITORY / "tests/hosts/guest/deny.c"


def denying(what):
    """Words to put before a command. `what` is "namespaces", "ptrace" to deny both, or another
    name in the filter's source."""
    need("cc")

    def build(folder):
        subprocess.run(["cc", _SOURCE, "-o", folder / "deny"], check=True)

    return [str(made_once(_SOURCE.read_text(), build) / "deny"), what]
