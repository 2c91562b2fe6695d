"""Times contenders in turns, and gives their ratios with the spread.

A benchmark module has `measure(folder)`, which yields rows. It gets an empty folder to work in.
A module with several workloads takes their names as further arguments.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from installing import ROOT, installed_snapcache

# The benchmarks use the tests' sample projects.
sys.path.append(str(ROOT / "tests"))

SNAPCACHE = installed_snapcache()
# The stat cache does not trust a file that is younger than 3 s.
SETTLING_SECONDS = 3.2
QUIET_PEERS = {
    "TURBO_TELEMETRY_DISABLED": "1",
    "TURBO_NO_UPDATE_NOTIFIER": "1",
    "DO_NOT_TRACK": "1",
    "NX_DAEMON": "false",
    "NX_NO_CLOUD": "true",
    "VP_NO_UPDATE_CHECK": "1",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
}


def environment(cache, **more):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SNAPCACHE_", "PYTHON"))}
    return inherited | QUIET_PEERS | {"SNAPCACHE_DIR": str(cache)} | more


def call(argv, cwd, env):
    """Run to the end; a failure stops the benchmark. Returns all that it printed."""
    done = subprocess.run(
        argv,
        shell=isinstance(argv, str),
        cwd=cwd,
        env=env | {"PWD": str(cwd)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    output = done.stdout.decode(errors="replace")
    if done.returncode:
        raise RuntimeError(f"{argv} ended with {done.returncode}:\n{output[-2000:]}")
    return output


@dataclass
class Contender:
    """Only `act` is timed. `expect` is text that it must return; `check` runs after it."""

    act: Callable[[], str | None]
    prepare: Callable[[], object] = lambda: None
    expect: str = ""
    check: Callable[[], object] = lambda: None


def race(contenders, rounds, *, warm_up=True):
    """Takes {name: Contender}; gives {name: [seconds]}. One untimed round warms everything."""
    times = {name: [] for name in contenders}
    for number in range(0 if warm_up else 1, rounds + 1):
        for name, contender in contenders.items():
            contender.prepare()
            began = time.perf_counter()
            output = contender.act()
            if number:
                times[name].append(time.perf_counter() - began)
                if contender.expect not in (output or ""):
                    raise RuntimeError(f"{name} did not say {contender.expect!r}:\n{output}")
                contender.check()
    return times


def ratio_row(what, times, ours, peer, *, at_most=None, aim=None):
    """Our time over the peer's: the median of the rounds' ratios, with the least and greatest.

    `at_most` is what the ratio must reach, and `aim` what we hope for.
    """
    ratios = [a / b for a, b in zip(times[ours], times[peer], strict=True)]
    return {
        "what": what,
        "peer": peer,
        "ours_ms": round(statistics.median(times[ours]) * 1000, 1),
        "peer_ms": round(statistics.median(times[peer]) * 1000, 1),
        "ratio": round(statistics.median(ratios), 3),
        "spread": [round(min(ratios), 3), round(max(ratios), 3)],
        "rounds": len(ratios),
        "at_most": at_most,
        "aim": aim,
    }


def figure_row(what, value, unit, *, at_most=None, aim=None):
    """For what is no time: memory, bytes moved, errors."""
    return {"what": what, "value": value, "unit": unit, "at_most": at_most, "aim": aim}


def chosen(workloads, names):
    """Those of {name: workload} that are named, or all."""
    if unknown := set(names) - set(workloads):
        sys.exit(f"no workload is called {min(unknown)}; choose from {', '.join(workloads)}")
    return [workloads[name] for name in names or workloads]


def run_workloads(folder, workloads, names):
    """The rows of each chosen `workload(folder)`. Its folder is removed before the next starts."""
    for workload in chosen(workloads, names):
        place = folder / workload.__name__
        place.mkdir()
        yield from workload(place)
        shutil.rmtree(place)


def run_module(measure):
    """Print and return one benchmark's rows."""
    rows = []
    with tempfile.TemporaryDirectory(prefix="snapcache-bench-", ignore_cleanup_errors=True) as path:
        for row in measure(Path(path).resolve(), *sys.argv[1:]):
            print(json.dumps(row), flush=True)
            rows.append(row)
    return rows
