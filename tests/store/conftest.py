import pytest

from snapcache_store.store import Store
from support.world import World


@pytest.fixture
def store(tmp_path):
    with Store(bytes(tmp_path / "store")) as opened:
        yield opened


@pytest.fixture
def other_world():
    made = World()
    yield made
    made.close()
