"""Runs the application on uvicorn until it is told to stop."""

from __future__ import annotations

import asyncio
import resource
import signal
import socket
import ssl
from collections.abc import Callable
from typing import NamedTuple

import uvicorn

from snapcache.errors import UsageError
from snapcache.service.access import Tokens, is_loopback
from snapcache.service.app import make_app
from snapcache.service.storage import Storage

_MAX_CONNECTIONS = 1024
_MAX_HEADERS = 64 << 10
# Longer than a load balancer's usual 60 s, or it would send to a connection that is closing.
_KEEP_ALIVE_SECONDS = 75
# Within the 30 s that Kubernetes allows.
_STOP_SECONDS = 25


class Tls(NamedTuple):
    certificate: str
    key: str | None


def listen(host: str, port: int, tokens: Tokens) -> socket.socket:
    try:
        places = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, place = min(places, key=lambda found: found[0])  # IPv4 first
        check_exposure(str(place[0]), tokens)
        listener = socket.create_server(place, family=family, backlog=_MAX_CONNECTIONS)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"can't listen on {host}:{port} ({cause}); change --listen") from None
    # Connections inherit it. Without it a small answer waits 40 ms between its head and body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def check_exposure(host: str, tokens: Tokens) -> None:
    if not tokens.are_set and not is_loopback(host):
        raise UsageError(
            f"{host} is not loopback, so tokens are required; "
            "set SNAPCACHE_WRITE_TOKEN, and SNAPCACHE_READ_TOKEN for those who only read"
        )


def serve(
    listener: socket.socket,
    storage: Storage,
    tokens: Tokens,
    max_body: int,
    tls: Tls | None,
    on_ready: Callable[[], None],
) -> None:
    """After SIGTERM or SIGINT it finishes the requests under way, and returns."""
    config = uvicorn.Config(
        make_app(storage, tokens, max_body),
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_MAX_CONNECTIONS,
        limit_concurrency=_MAX_CONNECTIONS,
        h11_max_incomplete_event_size=_MAX_HEADERS,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_STOP_SECONDS,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise UsageError(
            f"--tls-cert and --tls-key must be a certificate and its key, in PEM ({error.strerror})"
        ) from None
    _allow_descriptors()
    server = uvicorn.Server(config)
    # uvicorn raises the signal again when it has stopped, for the handler that it found.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)

    async def run() -> None:
        await storage.check()
        on_ready()
        await server.serve([listener])

    asyncio.run(run())


def _allow_descriptors() -> None:
    """Each connection may have a file open too, which is more than the usual limit of 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 4 * _MAX_CONNECTIONS
    if 0 <= soft < wanted:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard)
        )
