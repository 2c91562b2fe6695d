import subprocess
from contextlib import contextmanager

import pytest

from support.world import need_overlay


@pytest.fixture(autouse=True)
def _overlay():
    need_overlay()


@pytest.fixture
def during(world):
    """`with during(words, script) as result:` acts while the script waits after its last line."""

    @contextmanager
    def run(words, script):
        argv = (world.program, *words, "--", "sh", "-c", f"{script}; echo ready; read _")
        result = subprocess.CompletedProcess(argv, None)
        with world.start(*argv, stdin=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"ready\n", process.stderr.read()
            yield result
            result.stderr = process.communicate(b"\n")[1].decode()
        result.returncode = process.returncode
        assert "Traceback" not in result.stderr

    return run
