"""The tools that the service speaks to."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from starlette.routing import Route

from snapcache.service.failures import Wording, json_failure
from snapcache.service.objects import Objects
from snapcache.service.protocols.bazel import bazel_routes
from snapcache.service.protocols.nx import nx_failure, nx_routes
from snapcache.service.protocols.own import snapcache_routes
from snapcache.service.protocols.plain import ccache_routes, gradle_routes
from snapcache.service.protocols.sccache import sccache_failure, sccache_routes
from snapcache.service.protocols.turbo import turbo_routes


class Tool(NamedTuple):
    title: str
    routes: Callable[[Objects], list[Route]]
    wording: Wording = json_failure


# A name is a label in /metrics and, but for snapcache's, a folder in the storage.
TOOLS = {
    "snapcache": Tool("snapcache", snapcache_routes),
    "turbo": Tool("Turborepo", turbo_routes),
    "nx": Tool("Nx", nx_routes, nx_failure),
    "ccache": Tool("ccache", ccache_routes),
    "sccache": Tool("sccache", sccache_routes, sccache_failure),
    "gradle": Tool("Gradle", gradle_routes),
    # Last, because its routes take any prefix.
    "bazel": Tool("Bazel", bazel_routes),
}
