"""A stand-in for the three clouds, and a network in which nothing else can be reached."""

import ctypes
import json
import os
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from support.servers import LOOPBACK
from support.tools import lacking, need

BUCKET = "builds"
PAGE_SIZE = 1000
_CLONE_NEWNET = 0x40000000
_CLOUDS = ("AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_", "AZURE_", "IDENTITY_", "MSI_", "BOTO_")


@contextmanager
def only_loopback():
    """As `unshare -n`, for this thread and for the threads and processes that it starts."""
    need("ip")
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as outside:
        if libc.unshare(_CLONE_NEWNET):
            lacking("only root can make a network namespace")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            assert json.loads(subprocess.check_output(["ip", "-json", "route"])) == []
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0


def self_signed(folder, name, *extensions, host=f"IP:{LOOPBACK}"):
    """The path of a certificate as `openssl req -x509` makes it. Its key is beside it, as .key."""
    need("openssl")
    path = folder / f"{name}.pem"
    words = [word for text in (f"subjectAltName={host}", *extensions) for word in ("-addext", text)]
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-nodes", "-subj", f"/CN={name}", *words, "-out", path),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-keyout", path.with_suffix(".key")),
        ],
        check=True,
        capture_output=True,
    )
    return path


def signed_by(authority):
    """The path of a server's certificate."""
    path = self_signed(authority.parent, "signed", "basicConstraints=CA:FALSE")
    words = ("-CA", authority, "-CAkey", authority.with_suffix(".key"), "-in", path)
    path.write_bytes(subprocess.check_output(["openssl", "x509", *words]))
    return path


class Cloud(ThreadingHTTPServer):
    """One bucket that speaks S3's, Google's and Azure's protocols. It checks no signature.

    `objects` has each key's bytes and time, and `proofs` what each request to it showed for
    credentials. `services` maps the start of any other path to its answer, and `asked` lists the
    paths and bodies of those requests. `fault(method, path)` may give a status, headers and a body.
    """

    def __init__(self, certificate=None):
        super().__init__((LOOPBACK, 0), _Handler)
        self.host = f"{LOOPBACK}:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.objects, self.services = {}, {}
        self.requests, self.proofs, self.asked = [], [], []
        self.fault = lambda method, path: None
        self.order = sorted
        self.now = time.time
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # without the look-up of its own name
        self.server_port = self.socket.getsockname()[1]

    def variables(self, home):
        """No credentials, and every address that a library may ask leads here. None unsets.

        obstore reads its variables in either case. Those in lower case are not the ones by which
        a user allows the metadata address, so they only redirect it.
        """
        return dict.fromkeys(name for name in os.environ if name.startswith(_CLOUDS)) | {
            "HOME": str(home),
            "AWS_ENDPOINT_URL": self.url,
            "GOOGLE_BASE_URL": self.url,
            "AZURE_STORAGE_ENDPOINT": self.url,
            "AWS_metadata_endpoint": self.url,
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url,
            "GCE_METADATA_ROOT": self.host,
            "GCE_METADATA_IP": self.host,
            "AZURE_msi_endpoint": f"{self.url}/metadata",
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": self.url,
        }

    def s3(self, home):
        """The arguments of `machine`."""
        keys = {"AWS_ACCESS_KEY_ID": "static", "AWS_SECRET_ACCESS_KEY": "static-secret"}
        return {"remote": f"s3://{BUCKET}", **self.variables(home), **keys}

    def handle_error(self, request, client_address):
        pass  # clients refuse its certificate by design

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append((self.command, self.path))
        status, headers, data = self.server.fault(self.command, self.path) or self._route(body)
        data = data.encode() if isinstance(data, str) else data
        self.send_response(status)
        for header in {"content-length": len(data), "etag": '"1"', **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    do_GET = do_HEAD = do_PUT = do_POST = answer  # noqa: N815

    def _route(self, body):
        cloud, url = self.server, urlsplit(self.path)
        bucket, _, key = unquote(url.path[1:]).partition("/")
        if bucket != BUCKET:
            cloud.asked.append((self.path, body.decode() + str(self.headers)))
            for start, answer in cloud.services.items():
                if self.path.startswith(start):
                    return 200, {}, answer if isinstance(answer, str) else json.dumps(answer)
            return 400, {}, '{"error": "invalid_client"}'
        query = dict(parse_qsl(url.query))
        cloud.proofs.append(self.headers.get("authorization") or query.get("sig"))
        if not key:
            return 200, {}, self._listing(query)
        if self.command == "PUT":
            cloud.objects[key] = (body, cloud.now())
            return 200, {}, ""
        if key not in cloud.objects:
            return 404, {}, "<Error><Code>NoSuchKey</Code></Error>"
        data, written = cloud.objects[key]
        headers = {"last-modified": formatdate(written, usegmt=True)}
        if "range" not in self.headers:
            return 200, headers, data
        first, last = map(int, self.headers["range"].removeprefix("bytes=").split("-"))
        part = data[first : last + 1]
        headers["content-range"] = f"bytes {first}-{first + len(part) - 1}/{len(data)}"
        return 206, headers, part

    def _listing(self, query):
        objects = dict(self.server.objects)
        keys = self.server.order([key for key in objects if key.startswith(query["prefix"])])
        start = int(query.get("continuation-token", 0))
        page = [(key, len(objects[key][0])) for key in keys[start : start + PAGE_SIZE]]
        if "comp" in query:
            rows = "".join(
                f"<Blob><Name>{key}</Name><Properties><Content-Length>{size}</Content-Length>"
                f"<Last-Modified>{formatdate(usegmt=True)}</Last-Modified>"
                "<Content-Type>text/plain</Content-Type></Properties></Blob>"
                for key, size in page
            )
            return f"<EnumerationResults><Blobs>{rows}</Blobs></EnumerationResults>"
        rows = "".join(
            f"<Contents><Key>{key}</Key><Size>{size}</Size>"
            "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            for key, size in page
        )
        if start + PAGE_SIZE < len(keys):
            rows += f"<NextContinuationToken>{start + PAGE_SIZE}</NextContinuationToken>"
        return f"<ListBucketResult>{rows}</ListBucketResult>"

    def log_message(self, *_):
        pass
