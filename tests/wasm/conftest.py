import shutil

import pytest

from snapcache.wasm.host import Host
from support.wasm import FIXTURES, Steps, compile_c, step_words


@pytest.fixture(scope="session")
def build_c(tmp_path_factory):
    return lambda source: compile_c(source, tmp_path_factory.mktemp("built"))


@pytest.fixture(scope="session")
def steps(build_c, tmp_path_factory):
    host = Host(compiled=bytes(tmp_path_factory.mktemp("compiled")))
    return Steps(build_c(FIXTURES / "steps.c"), host)


@pytest.fixture
def run(world, steps):
    shutil.copy(steps.path, world.work)
    world.write({"in/a": "first", "in/b": "other"})

    def run(flags, *script, **options):
        words = step_words(*script)
        module = str(world.work / "steps.wasm")
        return world.reported("wasm", "-q", module, *flags.split(), "--", *words, **options)

    return run
