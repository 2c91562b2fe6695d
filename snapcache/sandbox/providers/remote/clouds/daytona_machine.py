"""A Daytona sandbox, through version 2 of its API."""

from __future__ import annotations

import base64
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from urllib.parse import urlsplit

import daytona
from daytona import v2

from snapcache.errors import UsageError
from snapcache.sandbox.providers.remote.clouds.machine import MOST_CONNECTIONS, GoneError, Machine
from snapcache.sandbox.providers.remote.options import Options

_PASSING = (
    daytona.DaytonaConnectionError,
    daytona.DaytonaInternalServerError,
    daytona.DaytonaRateLimitError,
    daytona.DaytonaServiceUnavailableError,
    daytona.DaytonaTimeoutError,
)
_PAUSES = (0.1, 0.5, 2.0, 5.0)
_GONE = ("destroying", "destroyed")
_SETTLE_SECONDS = 120


class DaytonaMachine(Machine):
    credentials = "DAYTONA_API_KEY"

    def __init__(self, options: Options, label: str, id: str) -> None:
        super().__init__(options, label, id)
        self._client = _root().v2

    def create(self, *, is_persistent: bool) -> None:
        self._sandbox = self._client.create(
            self.options["image"] or None,
            name=self.label,
            region=self.options["region"] or None,
            persistent=is_persistent,
            lifecycle_policy={
                "timeout_seconds": self.stop_after,
                "on_timeout": "stop" if is_persistent else "delete",
                # The project may have a default, and an open stream may not count as activity.
                "idle_expiry_seconds": v2.DISABLED,
            },
        )
        self.id = self._sandbox.id
        if self._sandbox.state != "started":
            self._sandbox.wait(timeout=_SETTLE_SECONDS)

    def wake(self) -> None:
        self._sandbox = self._settled()
        if self._sandbox.state == "started":
            self.extend()
        else:
            self._sandbox.start(timeout=_SETTLE_SECONDS)

    def extend(self) -> None:
        self._sandbox.update_lifecycle_policy(timeout_seconds=self.stop_after)

    def stop(self) -> None:
        with suppress(GoneError):
            if (found := self._settled()).state == "started":
                found.stop(timeout=_SETTLE_SECONDS)

    def destroy(self) -> None:
        with suppress(GoneError, daytona.DaytonaNotFoundError):
            for found in [self._find()] if self.id else self._client.find_by_name(self.label):
                found.delete(timeout=_SETTLE_SECONDS)

    def start_process(self, argv: list[str]) -> None:
        self._process = self._sandbox.process.start(argv=argv, stdin="open")

    def write(self, data: bytes) -> None:
        for pause in _PAUSES:
            with suppress(*_PASSING):
                return self._process.write_stdin(data)
            time.sleep(pause)
        return self._process.write_stdin(data)

    def end_input(self) -> None:
        self._process.close_stdin()

    def output(self) -> Iterator[bytes]:
        cursor, pauses = None, list(_PAUSES)
        while True:
            try:
                for event in self._process.stream_logs(cursor=cursor, encoding="base64"):
                    cursor, pauses = event.cursor, list(_PAUSES)
                    if isinstance(event, v2.StreamLogFrameEvent):
                        yield base64.b64decode(event.frame.data)
                return
            except _PASSING:
                if not pauses:
                    raise
                time.sleep(pauses.pop(0))

    def _find(self) -> v2.Sandbox:
        with suppress(daytona.DaytonaNotFoundError):
            if (found := self._client.get(self.id)).state not in _GONE:
                return found
        raise GoneError

    def _settled(self) -> v2.Sandbox:
        found = self._find()
        if found.state in ("queued", "creating", "starting", "pausing", "stopping"):
            found.wait(until=["started", "paused", "stopped"], timeout=_SETTLE_SECONDS)
        return found


@cache
def _root() -> daytona.Daytona:
    check_endpoint(os.environ)
    # A key may have only so many event sockets. Without one, the SDK waits by held requests.
    events = v2.SandboxEventsConfig(enabled=False)
    return daytona.Daytona(
        daytona.DaytonaConfig(events=events, connection_pool_maxsize=MOST_CONNECTIONS)
    )


def check_endpoint(variables: Mapping[str, str]) -> None:
    """Whoever names a server of their own does not want their files sent to the public one."""
    ignored = variables.get("DAYTONA_API_URL", "").strip()
    is_public = (urlsplit(ignored).hostname or "").endswith(".daytona.io")
    if ignored and not is_public and not variables.get("DAYTONA_V2_API_URL", "").strip():
        raise UsageError(
            "DAYTONA_API_URL is set, but Daytona's SDK ignores it and would call the public "
            "service; set DAYTONA_V2_API_URL, or unset DAYTONA_API_URL"
        )
