"""Real servers on loopback for the team cache, and a proxy that misbehaves on request."""

import http.client
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.tools import need
from support.world import SNAPCACHE, wait_until

LOOPBACK = "127.0.0.1"


def without_cloud_settings(environment):
    """So that no test reaches a developer's own bucket or proxy."""
    theirs = re.compile(r"AWS_|SNAPCACHE_|(https?|all)_proxy$", re.I)
    return {name: value for name, value in environment.items() if not theirs.match(name)}


def stored(folder, kind=""):
    """The objects of a remote on disk."""
    return [path for path in (folder / "snapcache-v1" / kind).rglob("*") if path.is_file()]


def reserved_port():
    """A socket that keeps its port from being handed out, but lets a server that asks listen."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, 0))
    return holder


def request(port, method, path, body=None, token=None, headers=None, tls=None):
    """The response, with its body in `.data`. `tls` is an SSLContext."""
    if tls:
        connection = http.client.HTTPSConnection(LOOPBACK, port, timeout=60, context=tls)
    else:
        connection = http.client.HTTPConnection(LOOPBACK, port, timeout=60)
    try:
        authorization = {"authorization": f"Bearer {token}"} if token else {}
        connection.request(method, path, body, authorization | (headers or {}))
        response = connection.getresponse()
        response.data = response.read()
        return response
    finally:
        connection.close()


class Serve:
    """`snapcache serve` on a free port."""

    def __init__(self, *words, env=None):
        self.folder = Path(tempfile.mkdtemp(prefix="snapcache-test-serve-"))
        self.log = self.folder / "log"
        environment = without_cloud_settings(os.environ) | {"SNAPCACHE_DIR": str(self.folder)}
        with open(self.log, "wb") as log:
            self.process = subprocess.Popen(
                [SNAPCACHE, "serve", "--listen", f"{LOOPBACK}:0", *map(str, words)],
                env=environment | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        first_line = wait_until(lambda: self.log.read_text().rpartition("\n")[0])
        self.url, port = re.search(r"listening on (\S+:(\d+)),", first_line).groups()
        self.port = int(port)
        self._tls = None
        if "--tls-cert" in words:
            self._tls = ssl.create_default_context(cafile=words[words.index("--tls-cert") + 1])
            self._tls.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
            self._tls.check_hostname = False

    def request(self, *arguments, **options):
        return request(self.port, *arguments, tls=self._tls, **options)

    def figure(self, name):
        """The sum of the samples of /metrics that begin so."""
        lines = self.request("GET", "/metrics").data.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10

    def close(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)


class Seaweed:
    """SeaweedFS with its S3 gateway, one bucket, and keys to write and to read."""

    BUCKET = "builds"

    def __init__(self):
        need("weed", "curl")
        self.folder = Path(tempfile.mkdtemp(prefix="snapcache-test-weed-"))
        actions = {"writer": ["Admin", "Read", "List", "Write"], "reader": ["Read", "List"]}
        identities = [
            {"name": n, "credentials": [{"accessKey": n, "secretKey": n + "-secret"}], "actions": a}
            for n, a in actions.items()
        ]
        (self.folder / "keys.json").write_text(json.dumps({"identities": identities}))
        flags = [
            f"-{part}.port{kind}"
            for part in ("s3", "master", "volume", "filer")
            for kind in ("", ".grpc")
        ]
        # It takes seconds to listen on them all, while other tests start servers.
        self._reserved = [reserved_port() for _ in flags]
        ports = [holder.getsockname()[1] for holder in self._reserved]
        self.port = ports[0]
        with open(self.folder / "log", "wb") as log:
            self.process = subprocess.Popen(
                [
                    *("weed", "server", "-dir=.", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"),
                    *("-master.telemetry=false", "-master.peers=none", "-volume.max=30"),
                    *("-master.volumeSizeLimitMB=256", "-s3", "-s3.config=keys.json"),
                    *(f"-s3.ip.bind={LOOPBACK}", "-s3.port.iceberg=0"),
                    *("-s3.localSocket=s3.socket", "-filer.localSocket=filer.socket"),
                    *(f"{flag}={port}" for flag, port in zip(flags, ports, strict=True)),
                ],
                cwd=self.folder,
                env=without_cloud_settings(os.environ),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._is_ready = False

    def wait(self):
        """It takes writes only some seconds after its start."""
        if not self._is_ready:
            wait_until(lambda: self._put(self.BUCKET) in (200, 409), 120)
            wait_until(lambda: self._put(f"{self.BUCKET}/ready", "-d", "yes") == 200, 120)
            self._is_ready = True
        return self

    def keys(self, who="writer"):
        return {
            "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{self.port}",
            "AWS_ACCESS_KEY_ID": who,
            "AWS_SECRET_ACCESS_KEY": f"{who}-secret",
            "AWS_REGION": "us-east-1",
        }

    def new_url(self):
        return f"s3://{self.BUCKET}/{os.urandom(6).hex()}"

    def close(self):
        self.process.kill()
        self.process.wait()
        for holder in self._reserved:
            holder.close()
        shutil.rmtree(self.folder)

    def _put(self, path, *words):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
        time.sleep(0.2)
        command = [
            *("curl", "-s", "--noproxy", "*", "-m", "20", "-o", os.devnull, "-w", "%{http_code}"),
            *("--aws-sigv4", "aws:amz:us-east-1:s3", "-u", "writer:writer-secret"),
            *("-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-X", "PUT", *words),
            f"http://{LOOPBACK}:{self.port}/{path}",
        ]
        return int(subprocess.run(command, capture_output=True, check=False).stdout)


class Proxy(ThreadingHTTPServer):
    """Stands before a server. `fault(method, path)` may give "hang", "cut", "trickle" or a status.

    `requests` lists the method and path of each one that came.
    """

    def __init__(self, port):
        super().__init__((LOOPBACK, 0), _Relay)
        self.behind = port
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.fault = lambda method, path: None
        self.requests = []
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # clients give up on it by design

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        self.server.requests.append((self.command, self.path))
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        fault = self.server.fault(self.command, self.path)
        if fault == "hang":
            self.server.closed.wait()
            return
        if isinstance(fault, int):
            self.send_error(fault)
            return
        answer = request(
            self.server.behind, self.command, self.path, body, None, dict(self.headers)
        )
        self.send_response_only(answer.status)
        for header in answer.getheaders():
            self.send_header(*header)
        self.end_headers()
        if fault == "trickle":
            for start in range(0, len(answer.data), 100):
                self.wfile.write(answer.data[start : start + 100])
                self.server.closed.wait(0.1)
        else:
            self.wfile.write(answer.data[: len(answer.data) // 2 if fault == "cut" else None])

    do_GET = do_HEAD = do_PUT = relay  # noqa: N815

    def log_message(self, *_):
        pass
