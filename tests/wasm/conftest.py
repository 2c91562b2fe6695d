import pytest

from snapcache.wasm.host import Host
from support.wasm import FIXTURES, Steps, compile_c


@pytest.fixture(scope="session")
def build_c(tmp_path_factory):
    return lambda source: compile_c(source, tmp_path_factory.mktemp("built"))


@pytest.fixture(scope="session")
def steps(build_c, tmp_path_factory):
    host = Host(compiled=bytes(tmp_path_factory.mktemp("compiled")))
    return Steps(build_c(FIXTURES / "steps.c"), host)
