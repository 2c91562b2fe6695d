"""These tests have a network of their own, in which only their stand-ins answer."""

import pytest

from support.cloud import Cloud, only_loopback


@pytest.fixture(autouse=True)
def _network():
    with only_loopback():
        yield


@pytest.fixture
def cloud(_network, cleanup):
    return cleanup(Cloud())
