from contextlib import closing

import pytest

from support.kinds import KINDS
from support.world import World


@pytest.fixture(params=KINDS)
def task(request, world):
    return KINDS[request.param](world)


@pytest.fixture
def team(world):
    """The variables for a team cache that may be written."""
    (remote := world.root / "remote").mkdir()
    return {
        "SNAPCACHE_REMOTE": str(remote),
        "SNAPCACHE_REMOTE_WRITE": "1",
        "SNAPCACHE_REMOTE_TIMEOUT": "60",
    }


@pytest.fixture
def teammate(task):
    """The same task in another checkout, with an empty cache."""
    with closing(World()) as world:
        yield type(task)(world)
