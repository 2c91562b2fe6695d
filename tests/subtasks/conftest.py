import pytest

from support.world import need_overlay


@pytest.fixture(params=["native", "overlay", "native unprivileged", "overlay unprivileged"])
def anywhere(request):
    """A world and the flags for `run`: on each backend, also as a user who is not root."""
    backend, _, user = request.param.partition(" ")
    if backend == "overlay":
        need_overlay()
    return request.getfixturevalue(f"{user}_world".lstrip("_")), ("--backend", backend)
