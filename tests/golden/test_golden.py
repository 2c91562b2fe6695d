"""Plays the golden corpus. CONTRIBUTING.md says how to write a case."""

import tomllib
from pathlib import Path

import pytest

from support.golden import play
from support.tools import need
from support.twin import Twin
from support.world import need_overlay

# Every case runs as an ordinary user in place, and with our own rights in an overlay.
SETUPS = [("native", "unprivileged_world"), ("overlay", "world")]
OTHER_SETUPS = [("native", "world"), ("overlay", "unprivileged_world")]


def cases():
    for file in sorted(Path(__file__).parent.glob("*.toml")):
        for name, case in tomllib.loads(file.read_text()).items():
            for backend, user in SETUPS + (OTHER_SETUPS if file.stem == "replay" else []):
                if backend in case.get("backends", [backend]):
                    yield pytest.param(
                        case, backend, user, id=f"{file.stem}-{name}-{backend}-{user}"
                    )


@pytest.mark.parametrize(("case", "backend", "user"), list(cases()))
def test_equals_the_plain_command(request, case, backend, user):
    need(*case.get("needs", ()))
    if backend == "overlay":
        need_overlay()
    world = request.getfixturevalue(user)
    twin = Twin(world, ("--backend", backend), case.get("normalize", ()), case.get("ignore", ()))
    play(twin, case["steps"])


def test_the_helper_notices_a_difference(world):
    with pytest.raises(AssertionError, match="stamp"):
        Twin(world).run("date +%N >stamp")
