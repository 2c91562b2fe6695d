"""Finds the released installation, for the scripts that freeze it."""

import argparse
import subprocess
from pathlib import Path

COMMIT = "f1e2d19"
VERSION = "0.1.0"


def checkout_from_arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("checkout", type=Path, help=f"a clean checkout of {COMMIT}, with its .venv")
    checkout = parser.parse_args().checkout.resolve()
    if problem := _problem(checkout):
        parser.error(f"{checkout} {problem}")
    return checkout


def program_of(checkout):
    return str(checkout / ".venv/bin/snapcache")


def _problem(checkout):
    # The version alone would let in the commits that came before it was raised.
    if not _said("git", "-C", checkout, "rev-parse", "HEAD").startswith(COMMIT):
        return f"is not at {COMMIT}"
    if _said("git", "-C", checkout, "status", "--porcelain"):
        return "has been edited"
    if _said(program_of(checkout), "--version").split()[-1:] != [VERSION]:
        return f"has no snapcache {VERSION} in its .venv"
    where = _said(checkout / ".venv/bin/python", "-c", "import snapcache as s; print(s.__file__)")
    if Path(where).parent != checkout / "snapcache":
        return "has a .venv that runs other sources"
    return ""


def _said(*argv):
    try:
        return subprocess.run(argv, cwd="/", capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return ""
