from contextlib import closing

import pytest

from released.neutral import NeutralWorld


@pytest.fixture
def neutral():
    with closing(NeutralWorld()) as world:
        yield world
