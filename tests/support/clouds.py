"""What the stand-ins for both clouds share: machines that run real commands, and an HTTP server.

A machine has its own processes, network and temporary folder, which is its disk.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from support.servers import LOOPBACK
from support.sshd import FAR_PATH, TEMPORARY

TOKEN = "stand-in-credential-5f2c"
_BOOT = 'mount --bind "$0" "$1" && ip link set lo up && echo up && exec cat'


def is_cut_off():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


class RefusalError(Exception):
    def __init__(self, status, code, message=""):
        super().__init__(message or code)
        self.status, self.code = status, code


class Process:
    """`log` has each piece of output with its stream; None once it is beyond `log_limit`."""

    def __init__(self, argv, *, has_stdin, merges, log_limit):
        self.popen = subprocess.Popen(
            argv,
            bufsize=0,
            stdin=subprocess.PIPE if has_stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merges else subprocess.PIPE,
            env={"PATH": FAR_PATH, "HOME": str(TEMPORARY)},
        )
        self.log, self.evicted, self.written = [], 0, 0
        self.changed, self.writing = threading.Condition(), threading.Lock()
        self._size, self._log_limit = 0, log_limit
        pipes = {"stdout": self.popen.stdout} | ({} if merges else {"stderr": self.popen.stderr})
        self._open = len(pipes)
        for pair in pipes.items():
            threading.Thread(target=self._collect, args=pair, daemon=True).start()

    def write(self, data):
        """Raises BrokenPipeError or ValueError if its stdin is closed."""
        while data:
            size = self.popen.stdin.write(data)
            data, self.written = data[size:], self.written + size

    def follow(self, start, is_cut):
        """Gives each piece's number and the piece, until the process has ended."""
        while not is_cut():
            with self.changed:
                if start == len(self.log):
                    if not self._open:
                        return
                    self.changed.wait(0.1)
                    continue
                piece = self.log[start]
            yield start, piece
            start += 1
        raise ConnectionAbortedError

    def _collect(self, stream, pipe):
        with pipe:
            while data := pipe.read(1 << 16):
                with self.changed:
                    self.log.append((stream, data))
                    self._size += len(data)
                    while self._log_limit and self._size > self._log_limit:
                        self._size -= len(self.log[self.evicted][1])
                        self.log[self.evicted] = None
                        self.evicted += 1
                    self.changed.notify_all()
        self.popen.wait()
        with self.changed:
            self._open -= 1
            self.changed.notify_all()


class Machine:
    def __init__(self, cloud, name, *, is_persistent, seconds):
        self.name, self.is_persistent, self.seconds = name, is_persistent, seconds
        self.disk = Path(tempfile.mkdtemp(dir=cloud.folder))
        self.is_deleted, self.boots, self.processes = False, 0, {}
        self._cloud, self._init = cloud, None
        self.boot()

    @property
    def is_on(self):
        return self._init is not None

    @property
    def status(self):
        """For the cloud's `lag` after each change, it is still on its way."""
        is_settled = time.monotonic() >= self._settled_at
        if self.is_deleted:
            return "deleted" if is_settled else "deleting"
        return (("stopping", "stopped"), ("pending", "running"))[self.is_on][is_settled]

    def boot(self):
        unshare = ["unshare", "--pid", "--fork", "--mount-proc", "--net"]
        self._init = subprocess.Popen(
            [*unshare, "sh", "-c", _BOOT, self.disk, TEMPORARY],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._init.stdout.readline() == b"up\n"
        self.boots += 1
        self.deadline = time.monotonic() + self.seconds
        self._settled_at = time.monotonic() + self._cloud.lag

    def start(self, argv, **how):
        """Returns its id, or None if there is no such program."""
        if not shutil.which(argv[0], path=FAR_PATH):
            return None
        spaces = f"/proc/{self._init.pid}/ns"
        enter = [f"--mount={spaces}/mnt", f"--net={spaces}/net", f"--pid={spaces}/pid_for_children"]
        name = f"p{os.urandom(6).hex()}"
        self.processes[name] = Process([shutil.which("nsenter"), *enter, "--", *argv], **how)
        return name

    def stop(self):
        if init := self._init:
            self._init = None
            init.communicate()
            for process in self.processes.values():
                with suppress(AttributeError):
                    process.popen.stdin.close()
            self.processes = {}
        self._settled_at = time.monotonic() + self._cloud.lag
        if not self.is_persistent or self.is_deleted:
            shutil.rmtree(self.disk, ignore_errors=True)

    def delete(self):
        self.is_deleted = True
        self.stop()


class Cloud(ThreadingHTTPServer):
    """`ROUTES` gives a method's name for each pattern. It takes the request and the groups.

    `fault(route)` may give a status to refuse with, or "lost" to act and then hang up.
    `mistakes` has each request that is unknown here, or that the SDK's own model refuses.
    """

    request_queue_size = 128

    def __init__(self):
        assert is_cut_off(), "an SDK may only be used where there is nothing but loopback"
        super().__init__((LOOPBACK, 0), _Handler)
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.folder = Path(tempfile.mkdtemp(prefix="snapcache-test-cloud-"))
        self.machines, self.requests, self.mistakes = {}, [], []
        self.lag, self.cuts = 0, 0
        self.fault = lambda route: None
        self.lock = threading.RLock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def running(self):
        return [machine for machine in list(self.machines.values()) if machine.is_on]

    def existing(self):
        return [machine for machine in list(self.machines.values()) if not machine.is_deleted]

    def cut_streams(self):
        self.cuts += 1

    def follow(self, process, start=0):
        cuts = self.cuts
        return process.follow(start, lambda: self.cuts != cuts)

    def service_actions(self):
        with self.lock:
            for machine in self.running():
                if time.monotonic() > machine.deadline:
                    self.expire(machine)

    def handle_error(self, request, client_address):
        pass  # a relay that is killed hangs up

    def close(self):
        self.shutdown()
        self.server_close()
        for machine in self.existing():
            machine.delete()
        shutil.rmtree(self.folder)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        cloud, url = self.server, urlsplit(self.path)
        self.raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.body, self.query = json.loads(self.raw or "{}"), dict(parse_qsl(url.query))
        self.token = self.headers.get("authorization", "").removeprefix("Bearer ")
        fault, status = None, 200
        try:
            route, groups = self._route(f"{self.command} {url.path}")
            cloud.requests.append(route)
            if isinstance(fault := cloud.fault(route), int):
                raise RefusalError(fault, "INTERNAL", "a fault of the stand-in")
            cloud.check_credentials(self, *groups)
            reply = getattr(cloud, route)(self, *groups)
        except RefusalError as refusal:
            status, reply = refusal.status, cloud.error_body(self, refusal)
        except Exception:
            cloud.mistakes.append(traceback.format_exc())
            status, reply = 400, {}
        if fault == "lost":
            self.close_connection = True
        elif isinstance(reply, dict):
            data = json.dumps(reply).encode()
            self._begin(status, "application/json", "content-length", len(data))
            self.wfile.write(data)
        else:
            self._begin(status, cloud.STREAM_TYPE, "transfer-encoding", "chunked")
            for text in reply:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(text.encode()), text.encode()))
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PATCH = do_DELETE = answer  # noqa: N815

    def _route(self, line):
        for pattern, route in self.server.ROUTES.items():
            if found := re.fullmatch(pattern.replace("*", "([^/]+)"), line):
                return route, found.groups()
        raise LookupError(line)

    def _begin(self, status, kind, *header):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass
