import subprocess

import pytest

from snapcache.wasm.host import Host
from wasm.guests import FIXTURES, Steps


@pytest.fixture(scope="session")
def build_c(tmp_path_factory):
    def build(source):
        module = tmp_path_factory.mktemp("built") / f"{source.stem}.wasm"
        command = ["clang", "--target=wasm32-wasi", "-O1", "-s", source, "-o", module]
        subprocess.run(command, check=True)
        return module

    return build


@pytest.fixture(scope="session")
def steps(build_c, tmp_path_factory):
    host = Host(compiled=bytes(tmp_path_factory.mktemp("compiled")))
    return Steps(build_c(FIXTURES / "steps.c"), host)
