import subprocess

import pytest

from snapcache.wasm.host import Host
from support.tools import lacking, need
from support.wasm import FIXTURES, Steps


@pytest.fixture(scope="session")
def build_c(tmp_path_factory):
    need("clang")

    def build(source):
        module = tmp_path_factory.mktemp("built") / f"{source.stem}.wasm"
        command = ["clang", "--target=wasm32-wasi", "-O1", "-s", source, "-o", module]
        built = subprocess.run(command, capture_output=True, text=True, check=False)
        if built.returncode:
            lacking(f"clang can't build for WASI; install lld and wasi-libc\n{built.stderr}")
        return module

    return build


@pytest.fixture(scope="session")
def steps(build_c, tmp_path_factory):
    host = Host(compiled=bytes(tmp_path_factory.mktemp("compiled")))
    return Steps(build_c(FIXTURES / "steps.c"), host)
