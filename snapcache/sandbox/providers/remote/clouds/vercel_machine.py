"""A Vercel Sandbox. Its name is our label."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import httpx2
from vercel.sandbox import SandboxApiError, SnapshotRetention
from vercel.sandbox import sync as sdk

from snapcache.sandbox.providers.remote.clouds.machine import MOST_CONNECTIONS, GoneError, Machine
from snapcache.sandbox.providers.remote.options import Options

_NOT_FOUND, _STOPPED = 404, 410
_LIVE = ("pending", "running")
_SETTLING = ("pending", "stopping", "snapshotting")
_SETTLE_SECONDS = 120
_REQUEST_SECONDS = 60


class VercelMachine(Machine):
    credentials = "VERCEL_TOKEN, VERCEL_TEAM_ID and VERCEL_PROJECT_ID"

    def __init__(self, options: Options, label: str, id: str) -> None:
        super().__init__(options, label, id)
        self._client = _client(options["url"])
        self._deadline = 0.0

    def create(self, *, is_persistent: bool) -> None:
        self._deadline = time.monotonic() + self.stop_after
        made = self._client.create_sandbox(
            name=self.label,
            image=self.options["image"] or None,
            region=self.options["region"] or None,
            execution_time_limit=self.stop_after,
            persistent=is_persistent,
            # A stopped sandbox's files are its last snapshot, which must not expire.
            snapshot_expiration=0 if is_persistent else None,
            snapshot_retention=SnapshotRetention(count=1) if is_persistent else None,
        )
        self.id = self.label
        self._pin(made)

    def wake(self) -> None:
        was_running = self._settled().status == "running"
        # How long a running one has left is not known.
        self._deadline = time.monotonic() + (0 if was_running else self.stop_after)
        resumed = self._client.resume_sandbox(name=self.label)
        self._pin(self._settled() if resumed.status in _SETTLING else resumed)
        self.extend()

    def extend(self) -> None:
        # The service adds to the limit, and takes no less than a second.
        if (seconds := int(time.monotonic() + self.stop_after - self._deadline)) >= 1:
            self._session.extend_execution_time_limit(seconds)
            self._deadline += seconds

    def stop(self) -> None:
        try:
            with suppress(GoneError):
                if (found := self._find()).status in _LIVE:
                    found.stop()
        except SandboxApiError as error:
            if error.status_code != _STOPPED:
                raise

    def destroy(self) -> None:
        # In the order of the SDK's own clean-up.
        try:
            self.stop()
        finally:
            with suppress(GoneError):
                self._find().destroy(delete_orphan_snapshots=True)

    def start_process(self, argv: list[str]) -> None:
        self._process = self._session.create_process(
            argv[0], argv[1:], stdin=subprocess.PIPE, stderr=subprocess.STDOUT
        )

    def write(self, data: bytes) -> None:
        assert self._process.stdin
        self._process.stdin.write(data)

    def end_input(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def output(self) -> Iterator[bytes]:
        assert self._process.stdout
        while line := self._process.stdout.readline():
            yield line.encode(errors="replace")

    def _pin(self, sandbox: sdk.SyncSandbox) -> None:
        """A call through the sandbox itself would resume it, once it has stopped."""
        self._session = sandbox.current_session or sandbox.session()

    def _find(self) -> sdk.SyncSandbox:
        try:
            return self._client.get_sandbox(name=self.label)
        except SandboxApiError as error:
            if error.status_code == _NOT_FOUND:
                raise GoneError from None
            raise

    def _settled(self) -> sdk.SyncSandbox:
        deadline = time.monotonic() + _SETTLE_SECONDS
        while (found := self._find()).status in _SETTLING:
            if time.monotonic() > deadline:
                raise TimeoutError(f"it is still {found.status}")
            time.sleep(0.25)
        return found


@cache
def _client(url: str) -> sdk.SyncSandboxClient:
    limits = httpx2.Limits(max_connections=MOST_CONNECTIONS)
    connections = httpx2.Client(limits=limits, timeout=_REQUEST_SECONDS)
    return sdk.SyncSandboxClient.create(
        options=sdk.SandboxServiceOptions(base_url=url or None),
        httpx_client_factory=lambda: connections,
    )
