"""A proxy on loopback that carries obstore's requests to one server, for what obstore can't do.

It accepts a self-signed certificate that the user has named, and it reads Retry-After. It holds no
credentials: the requests come signed, and it passes them on unchanged.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

from snapcache.team.certificates import Authorities
from snapcache.team.errors import DownError, RemoteError
from snapcache.team.failures import RELAYS_OWN
from snapcache.team.http_client import HttpClient
from snapcache.team.http_dates import retry_delay
from snapcache.team.transport import PIECE_SIZE

_OF_ONE_HOP = ("connection", "keep-alive", "transfer-encoding")


class Relay(ThreadingTCPServer):
    """It lasts as long as its process. Give obstore `plain_endpoint`, and `url` as its proxy."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(
        self, endpoint: str, environment: Mapping[bytes, bytes], authorities: Authorities
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.endpoint = urlsplit(endpoint)
        self.client = HttpClient(environment, authorities)
        self.plain_endpoint = self.endpoint._replace(scheme="http").geturl()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        # What the last refusal's Retry-After asked for.
        self.delay = 0.0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """obstore sees the cut connection, and reports it."""


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Relay

    def forward(self) -> None:
        endpoint, asked = self.server.endpoint, urlsplit(self.path)
        if asked.hostname != endpoint.hostname:
            self.send_error(421)
            return
        url = asked._replace(scheme=endpoint.scheme, netloc=endpoint.netloc).geturl()
        body = self.rfile.read(int(self.headers.get("content-length", 0))) or None
        has_begun = False
        try:
            with self.server.client.request(self.command, url, dict(self.headers), body) as answer:
                if answer.status in (429, 503):
                    self.server.delay = retry_delay(answer.headers)
                has_begun = True
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    if name.lower() not in _OF_ONE_HOP:
                        self.send_header(name, value)
                if answer.length is None:
                    self.send_header("connection", "close")
                self.end_headers()
                while piece := answer.read1(PIECE_SIZE):
                    self.wfile.write(piece)
                self.close_connection |= bool(answer.length)
        except RemoteError as error:
            self.close_connection = True
            if not has_begun:
                self.send_response_only(502 if isinstance(error, DownError) else 400)
                self.send_header("connection", "close")
                self.end_headers()
                self.wfile.write(f"<{RELAYS_OWN}>{error}</{RELAYS_OWN}>".encode(errors="replace"))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward  # noqa: N815

    def log_message(self, format: str, *arguments: object) -> None:
        pass
