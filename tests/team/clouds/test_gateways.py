"""What stands between a client and `serve`: rate limits, certificates, proxies and redirects."""

import select
import socket
import socketserver
import ssl
import threading
import time
from contextlib import suppress

import pytest

from support.cloud import BUCKET, Cloud, self_signed
from support.servers import LOOPBACK
from support.world import wait_until


def warning_of(world, **env):
    result = world.run(f"echo {time.time_ns()}", env=env)
    assert (result.returncode, result.outcome) == (0, "miss")
    return result.report["warning"]


def test_retry_after_is_kept_to_within_the_timeout(machine, cloud):
    times = []

    def fault(*_):
        times.append(time.monotonic())
        return (429, {"retry-after": "1"}, "") if len(times) == 1 else (200, {}, "{}")

    cloud.fault = fault
    assert warning_of(machine(cloud.url)) is None
    assert times[1] - times[0] >= 1


@pytest.mark.slow
def test_a_longer_retry_after_is_the_length_of_the_rest(machine, cloud):
    cloud.fault = lambda *_: (503, {"retry-after": "2"}, "")
    laptop, began = machine(cloud.url), time.monotonic()
    warning = warning_of(laptop, SNAPCACHE_REMOTE_TIMEOUT="1.9s")
    assert warning.endswith("is busy: it answered 503; going on without it for 2.0 s")
    times = []
    cloud.fault = lambda *_: times.append(time.monotonic()) or (200, {}, "{}")
    wait_until(lambda: warning_of(laptop) or times)
    assert times[0] - began >= 2


def test_a_self_signed_certificate_is_trusted_once_it_is_named(machine, serve, tmp_path):
    certificate = self_signed(tmp_path, "serve")
    url = serve("--tls-cert", certificate, "--tls-key", certificate.with_suffix(".key")).url
    ci, named = machine(url, write=True), {"SSL_CERT_FILE": str(certificate)}
    assert "name it or its authority in SSL_CERT_FILE" in warning_of(ci)
    assert "SSL_CERT_FILE must name a file" in warning_of(ci, SSL_CERT_FILE="in.txt")
    elsewhere = url.replace(LOOPBACK, "localhost")
    assert "subjectAltName" in warning_of(ci, SNAPCACHE_REMOTE=elsewhere, **named)
    assert warning_of(ci, **named) is None


def test_a_redirect_is_followed_without_the_token(machine, cloud, cleanup):
    other = cleanup(Cloud())
    other.services["/moved"] = {}
    cloud.fault = lambda _, path: (307, {"location": f"{other.url}/moved{path}"}, "")
    assert warning_of(machine(cloud.url, SNAPCACHE_REMOTE_TOKEN="ours-alone")) is None
    assert other.asked and "ours-alone" not in str(other.asked)


class Tunnel(socketserver.StreamRequestHandler):
    """A proxy for https://."""

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
        self.server.heads.append(head)
        with socket.create_connection((LOOPBACK, head.split()[1].split(":")[1])) as behind:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            # On one thread, since a TLS socket can't be read and written at once.
            other = {behind: self.request, self.request: behind}
            with suppress(OSError):
                while data := (source := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[source].sendall(data)


@pytest.mark.slow
def test_proxies_are_used(machine, cloud, cleanup, tmp_path):
    cloud.fault = lambda *_: (200, {}, "{}")
    laptop = machine(f"http://{BUCKET}.invalid", NO_PROXY=None, no_proxy=None)
    assert warning_of(laptop, http_proxy=cloud.url) is None
    assert cloud.requests[0][1].startswith(f"http://{BUCKET}.invalid/snapcache-v1/")

    certificate = self_signed(tmp_path, "serve", host="DNS:cache.invalid")
    server = cleanup(Cloud(certificate))
    server.fault = cloud.fault
    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Tunnel) as proxy:
        proxy.heads, proxy.daemon_threads = [], True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        warning = warning_of(
            laptop,
            SNAPCACHE_REMOTE=f"https://cache.invalid:{server.server_port}",
            SSL_CERT_FILE=str(certificate),
            HTTPS_PROXY=f"http://me:p%40ss@{LOOPBACK}:{proxy.server_address[1]}",
        )
        proxy.shutdown()
    assert warning is None and "Basic bWU6cEBzcw==" in proxy.heads[0]


@pytest.mark.slow
def test_an_https_remote_is_reached_through_an_https_proxy(machine, serve, tmp_path):
    certificate = self_signed(tmp_path, "serve")
    key = certificate.with_suffix(".key")
    url = serve("--tls-cert", certificate, "--tls-key", key).url
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    line = "head -c 300000 /dev/urandom >out"
    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Tunnel) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
        proxy.heads, proxy.daemon_threads = [], True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        variables = {
            "SSL_CERT_FILE": str(certificate),
            "HTTPS_PROXY": f"https://me:p%40ss@{LOOPBACK}:{proxy.server_address[1]}",
            **dict.fromkeys(("NO_PROXY", "no_proxy")),
        }
        ci, laptop = machine(url, write=True, **variables), machine(url, **variables)
        assert ci.run(line).report["warning"] is None
        assert laptop.run(line).outcome == "hit"
        # The proxy's certificate holds, but the server's is for another name.
        assert "subjectAltName" in warning_of(
            ci, SNAPCACHE_REMOTE=url.replace(LOOPBACK, "localhost")
        )
        proxy.shutdown()
    assert "Basic bWU6cEBzcw==" in proxy.heads[0]
