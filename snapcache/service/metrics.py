"""What `/metrics` tells Prometheus. No label takes a value that a client chose."""

from __future__ import annotations

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from snapcache.service.failures import true_status
from snapcache.service.folder_storage import FolderStorage
from snapcache.service.storage import Storage


class Metrics:
    def __init__(self, storage: Storage) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        if isinstance(storage, FolderStorage):
            registry.register(_FolderCollector(storage))
        self._requests = Counter(
            "snapcache_requests",
            "Requests answered. For GET, 200 and 206 are hits and 404 is a miss.",
            ["protocol", "method", "status"],
            registry=registry,
        )
        self._bytes = Counter(
            "snapcache_body_bytes", "Bytes moved.", ["protocol", "direction"], registry=registry
        )
        self._seconds = Histogram(
            "snapcache_request_seconds", "Time to answer.", ["protocol"], registry=registry
        )
        self._open = Gauge("snapcache_open_requests", "Requests under way.", registry=registry)

    def measured(self, app: ASGIApp, protocol: str) -> ASGIApp:
        """For a route's own app, which sees only the methods that the route allows."""
        received, sent = (self._bytes.labels(protocol, way) for way in ("received", "sent"))

        async def measure(scope: Scope, receive: Receive, send: Send) -> None:
            began = time.monotonic()

            async def counted_receive() -> Message:
                message = await receive()
                received.inc(len(message.get("body", b"")))
                return message

            async def counted_send(message: Message) -> None:
                if "status" in message:
                    status = true_status(scope, message)
                    self._requests.labels(protocol, scope["method"], status).inc()
                if scope["method"] != "HEAD":
                    sent.inc(len(message.get("body", b"")))
                await send(message)

            with self._open.track_inprogress():
                await app(scope, counted_receive, counted_send)
            self._seconds.labels(protocol).observe(time.monotonic() - began)

        return measure


class _FolderCollector(Collector):
    def __init__(self, storage: FolderStorage) -> None:
        self._storage = storage

    def collect(self) -> Iterator[Metric]:
        storage = self._storage
        yield GaugeMetricFamily("snapcache_stored_bytes", "Bytes kept.", storage.stored_bytes)
        yield CounterMetricFamily("snapcache_evictions", "Objects evicted.", storage.evictions)
