"""What docs/remote.md states is what the backends declare, and the suite holds them to that."""

import pkgutil
import re
from dataclasses import asdict

import pytest

from snapcache.sandbox.opening import REMOTE
from support.world import REPOSITORY


def rows(title):
    page = (REPOSITORY / "docs/remote.md").read_text()
    for line in re.search(rf"^\| {title} \|.*?(?=\n\n)", page, re.M | re.S)[0].splitlines()[2:]:
        names, *cells = (cell.strip() for cell in line.split("|")[1:])
        yield from ((name, cells[0]) for name in re.findall(r"`(\w+)`", names))


@pytest.mark.parametrize("backend", REMOTE)
def test_its_traits_and_options(backend):
    kind = pkgutil.resolve_name(REMOTE[backend])
    assert {name: value == "yes" for name, value in rows("trait")} == asdict(kind.traits)
    whose = {"all", f"`{backend}`", *["the clouds"] * (backend != "ssh")}
    assert {name for name, owner in rows("option") if owner in whose} == set(kind.option_names)
