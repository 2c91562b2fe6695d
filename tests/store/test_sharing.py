"""Work that is shared among processes. Each case runs in a Python with no other threads."""

import sys

import pytest

SCRIPT = """
import os
from snapcache_store.sharing import share_out
parent, results = os.getpid(), []
os.cpu_count = lambda: 3
def work(number):
    if number == 1900:
        %s
    return number, os.getpid()
try:
    share_out(range(2000), work, results.append)
except Exception as error:
    print(repr(error))
else:
    print([number for number, _ in results] == list(range(2000)), len({p for _, p in results}))
"""


@pytest.mark.parametrize(
    ("fault", "printed"),
    [
        ("pass", "True 3"),
        ("raise OSError(28, 'full')", "OSError(28, 'full', None)"),
        ("raise ValueError(os.getpid() == parent)", "ValueError(True)"),
        ("os.kill(os.getpid(), 9)", "OSError(0, 'a helping process was killed')"),
    ],
)
def test_results_come_in_order_and_a_workers_fault_is_raised(world, fault, printed):
    assert world.call(sys.executable, "-c", SCRIPT % fault).stdout.decode() == printed + "\n"
