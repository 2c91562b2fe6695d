"""HTTP over connections that are kept open, through the proxy that the environment names.

obstore hides an answer's headers, and so its Retry-After, and refuses a self-signed certificate
as `openssl req -x509` makes it. Larger clients take too long to import for each miss.
"""

from __future__ import annotations

import http.client
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from urllib.parse import SplitResult, urlsplit

from snapcache.team.certificates import Authorities
from snapcache.team.errors import PassingError, RemoteError
from snapcache.team.failures import untrusted
from snapcache.team.nested_tls import NestedConnection
from snapcache.team.proxies import proxy_for


class HttpClient:
    """Each thread has connections of its own. No wait has a limit."""

    def __init__(self, environment: Mapping[bytes, bytes], authorities: Authorities) -> None:
        self._environment = environment
        self._authorities = authorities
        self._context: ssl.SSLContext | None = None
        self._of_thread = threading.local()

    @contextmanager
    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        """Raises RemoteError for a fault of the connection, also while the answer is read."""
        parts = urlsplit(url)
        idle = vars(self._of_thread)
        with self._translated():
            proxy = proxy_for(parts, self._environment)
            connection = idle.pop(parts.scheme + parts.netloc, None) or self._connect(parts)
            target = parts._replace(scheme="", netloc="").geturl()
            if proxy and parts.scheme == "http":
                target, headers = url, {**headers, **proxy.headers}
            try:
                if connection.sock is None:
                    connection.connect()
                # A server that refuses a body may answer and hang up before it has all of it.
                with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                    connection.request(method, target, body, headers)
                response = connection.getresponse()
                yield response
                if response.length == 0:
                    response.close()
                if response.isclosed():
                    idle[parts.scheme + parts.netloc], connection = connection, None
            finally:
                if connection:
                    connection.close()

    def _connect(self, parts: SplitResult) -> http.client.HTTPConnection:
        host = parts.hostname or ""
        port = parts.port or (443 if parts.scheme == "https" else 80)
        proxy = proxy_for(parts, self._environment)
        first = (proxy.host, proxy.port) if proxy else (host, port)
        if parts.scheme == "http":
            if proxy and proxy.has_tls:
                return http.client.HTTPSConnection(*first, context=self._tls())
            return http.client.HTTPConnection(*first)
        if proxy and proxy.has_tls:
            return NestedConnection(host, port, proxy, self._tls())
        connection = http.client.HTTPSConnection(*first, context=self._tls())
        if proxy:
            connection.set_tunnel(host, port, proxy.headers)
        return connection

    def _tls(self) -> ssl.SSLContext:
        if self._context is None:
            # Not the default context, which from Python 3.13 refuses many private authorities.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_default_certs()
            if certificates := self._authorities.certificates():
                try:
                    context.load_verify_locations(cadata="\n".join(certificates))
                except ssl.SSLError:
                    raise self._authorities.unusable("a certificate in it is damaged") from None
            self._context = context
        return self._context

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise untrusted(error.verify_message, self._authorities.variable) from None
        except (http.client.IncompleteRead, http.client.RemoteDisconnected, ssl.SSLEOFError):
            raise PassingError("can't be used (the connection was cut)") from None
        except ssl.SSLError as error:
            raise RemoteError(f"does not speak TLS ({error.reason}); check its URL") from None
        except OSError as error:
            is_unknown = error.errno is not None and error.errno < 0
            cause = "its name is unknown" if is_unknown else (error.strerror or str(error)).lower()
            raise PassingError(f"can't be used ({cause})") from None
        except (http.client.HTTPException, ValueError):
            raise RemoteError("does not speak HTTP; check its URL") from None
