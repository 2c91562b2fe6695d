from contextlib import ExitStack

import pytest

import snapcache
from support.world import need_overlay


@pytest.fixture(params=["native", "overlay", "copy", "memory"])
def backend(request):
    if request.param == "overlay":
        need_overlay()
    return request.param


@pytest.fixture(params=["native", "overlay", "copy"])
def disk_backend(request):
    if request.param == "overlay":
        need_overlay()
    return request.param


@pytest.fixture(autouse=True)
def private_store(world, monkeypatch):
    monkeypatch.setenv("SNAPCACHE_DIR", str(world.cache))


@pytest.fixture
def open_box(world):
    """Opens sandboxes over the world's workspace, and closes them afterwards."""
    with ExitStack() as stack:
        yield lambda backend, **options: stack.enter_context(
            snapcache.open_sandbox(world.work, backend=backend, **options)
        )
