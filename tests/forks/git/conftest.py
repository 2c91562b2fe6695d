import pytest

from support.repositories import prepare


@pytest.fixture(params=["overlay", "copy"])
def backend(request):
    return request.param


@pytest.fixture
def repo(world, backend):
    """A world whose workspace is a plain repository."""
    return prepare(world, "plain", backend)
