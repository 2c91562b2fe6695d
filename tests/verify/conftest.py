import pytest

from support.world import need_overlay


@pytest.fixture(autouse=True, scope="session")
def _namespaces():
    need_overlay()
