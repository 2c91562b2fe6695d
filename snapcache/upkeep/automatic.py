"""Keeps the cache within its limits without being asked.

The collector is this module, run as a process of its own, so that a build need not wait for it.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from snapcache.settings.context import Context
    from snapcache.upkeep.limits import Limits

# Enough for all but a large cache. A CI job may be over before a detached process is.
_WAIT_SECONDS = 3.0
_MOST_ROUNDS = 5


def after_storing(context: Context, size_and_age: tuple[int, float] | None = None) -> None:
    """Call this after a miss, with no store open. It never fails, and prints nothing.

    A caller that knows the limits spares it the settings, which are a tenth of a small miss.
    """
    from snapcache.errors import UsageError
    from snapcache.tracing.nesting import is_observed
    from snapcache.upkeep.limits import Limits, is_collection_due
    from snapcache_store.errors import StoreError

    try:
        if size_and_age is None:
            from snapcache.settings.sources import Settings

            settings = Settings(context)
            size_and_age = settings["max-size"], settings["max-age"]
        limits = Limits(*size_and_age)
        if not is_observed() and is_collection_due(context.places, limits):
            _start_collector(context, limits)
    except (StoreError, UsageError, OSError):
        pass


def temporary_folders(environment: Mapping[bytes, bytes]) -> list[bytes]:
    """Where runs put their scratch folders when the cache can't hold them."""
    return [os.path.realpath(environment.get(b"TMPDIR") or b"/tmp"), b"/tmp"]


def _start_collector(context: Context, limits: Limits) -> None:
    import subprocess

    environment = dict(context.environment)
    if environment.get(b"SNAPCACHE_DIR"):
        environment[b"SNAPCACHE_DIR"] = context.places.roots[0]
    collector = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(limits.size), str(limits.age)],
        cwd="/",
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        collector.wait(_WAIT_SECONDS)
    except subprocess.TimeoutExpired:
        pass


def _collect(size: str, age: str) -> None:
    from snapcache.places import Places
    from snapcache.upkeep.collection import Collector
    from snapcache.upkeep.limits import Limits, is_over_size

    places, limits = Places(os.environb), Limits(int(size), float(age))
    for _ in range(_MOST_ROUNDS):
        done = Collector(places, limits, automatic=True).collect(temporary_folders(os.environb))
        # Runs that stored meanwhile have left it to us. Mounted layers we can do nothing about.
        with places.open_cache() as store:
            if done.size > limits.size or not is_over_size(places, store, limits):
                return


if __name__ == "__main__":
    _collect(*sys.argv[1:])
