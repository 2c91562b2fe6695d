"""Plays the golden corpus. CONTRIBUTING.md says how to write a case."""

import shlex
import tomllib
from pathlib import Path

import pytest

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
    script, flags = "", ()
    for line in case["steps"].strip().splitlines():
        verb, _, rest = line.strip().partition(" ")
        if verb == "do":
            twin.do(rest)
        elif verb == "cd":
            twin.folder = rest
        elif verb == "env":
            name, is_set, value = rest.partition("=")
            twin.env[name] = value.replace("$PATH", world.env["PATH"]) if is_set else None
        elif verb == "flags":
            flags = shlex.split(rest)
        else:
            script = rest or script
            outcome, _, reason_code = verb.partition(":")
            result = twin.run(script, *flags)
            assert outcome in ("run", result.outcome), f"{line}: {result.outcome}, {result.reason}"
            assert reason_code in ("", result.report["reason_code"]), f"{line}: {result.reason}"


def test_the_helper_notices_a_difference(world):
    with pytest.raises(AssertionError, match="stamp"):
        Twin(world).run("date +%N >stamp")
