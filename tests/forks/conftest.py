import shutil
import tempfile
from pathlib import Path

import pytest

from support.world import need_overlay

# Installs `lock` as a dependency, and says so.
SETUP = "mkdir -p node_modules/dep && cp lock node_modules/dep/index && echo installing"


@pytest.fixture(autouse=True)
def _overlay():
    need_overlay()


def _with_fork(world):
    def fork(script, *flags, setup=(SETUP,), before=(), **options):
        """The result also has `text`, its stdout. `before` are words to put before snapcache."""
        steps = [word for line in setup for word in ("--setup", line)]
        words = (*steps, *flags, *(("--", "sh", "-c", script) if script else ()))
        if before:
            result = world.call(*before, world.program, "fork", *words, **options)
        else:
            result = world.reported("fork", *words, **options)
        result.text = result.stdout.decode()
        return result

    world.write({"lock": "1\n", "src/a": "a\n"})
    world.fork, world.setup = fork, SETUP
    return world


@pytest.fixture
def project(world):
    """A world with a lockfile and a source, and `fork(script, *flags)` to run over SETUP."""
    return _with_fork(world)


@pytest.fixture
def unprivileged_project(unprivileged_world):
    return _with_fork(unprivileged_world)


@pytest.fixture
def host_folder():
    """A folder of our own outside every temporary one, which a fork would make private."""
    folder = Path(tempfile.mkdtemp(prefix=".snapcache-test-", dir=Path.home())).resolve()
    yield folder
    shutil.rmtree(folder)
