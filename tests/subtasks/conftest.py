import pytest

from support.world import need_overlay


@pytest.fixture(params=["native", "overlay", "unprivileged"])
def anywhere(request):
    """A world and the flags for `run`: on each backend, and as a user who is not root."""
    if request.param == "unprivileged":
        return request.getfixturevalue("unprivileged_world"), ()
    if request.param == "overlay":
        need_overlay()
    return request.getfixturevalue("world"), ("--backend", request.param)
