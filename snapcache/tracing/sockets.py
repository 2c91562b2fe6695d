"""Tells the network and other people's daemons from the command's own listeners."""

from __future__ import annotations

import errno
import os

from snapcache.reasons import Reason
from snapcache.tracing.tracee import AT_FDCWD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.tracing.name_calls import NameCalls
    from snapcache.tracing.recorder import Recorder
    from snapcache.tracing.streams import Streams
    from snapcache.tracing.tracee import ExitHook, Handler, Tracee

_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_MESSAGE_SIZE = 64
# How a trace names a listener among what it owns.
_INODE, _NAME = b"inode ", b"name "
# libc asks these about users and groups, and logs to the last.
_NAME_SERVICES = (
    b"/run/nscd/",
    b"/var/run/nscd/",
    b"/run/systemd/userdb/",
    b"/var/lib/sss/pipes/",
    b"/dev/log",
)


class Sockets:
    def __init__(self, recorder: Recorder, names: NameCalls, streams: Streams) -> None:
        self._recorder = recorder
        self._names = names
        self._streams = streams
        self._trace = recorder.trace

    def handlers(self) -> dict[str, Handler]:
        return {
            "bind": self._bind,
            "connect": lambda t, a: self._reach(t, a[1], a[2], a[3]),
            "sendto": lambda t, a: self._reach(t, a[1], a[5], a[6]),
            "sendmsg": lambda t, a: self._send(t, a[1], a[2], 1),
            "sendmmsg": lambda t, a: self._send(t, a[1], a[2], min(a[3] & 0xFFFFFFFF, 1024)),
            "accept": lambda t, a: self._accepted,
            "accept4": lambda t, a: self._accepted,
        }

    def _bind(self, tracee: Tracee, call: tuple[int, ...]) -> None:
        address = tracee.read(call[2], min(call[3] & 0xFFFFFFFF, 128))
        self._trace.owned.add(_INODE + b"%d" % os.stat(tracee.descriptor_link(call[1])).st_ino)
        if _family(address) != _UNIX:
            return
        if path := _unix_path(tracee, address):
            self._names.create(tracee, path)
            touch = self._recorder.resolver.resolve(tracee, path, False)
            self._trace.owned.add(_NAME + (touch.path if touch else path))
        else:
            self._trace.owned.add(_NAME + address[2:])

    def _send(self, tracee: Tracee, descriptor: int, messages: int, count: int) -> ExitHook | None:
        hook = None
        for index in range(count):
            self._streams.send_message(tracee, messages + index * _MESSAGE_SIZE)
            header = tracee.read(messages + index * _MESSAGE_SIZE, 12)
            pointer, size = (int.from_bytes(part, "little") for part in (header[:8], header[8:]))
            hook = self._reach(tracee, descriptor, pointer, size) or hook
        return hook

    def _reach(self, tracee: Tracee, descriptor: int, pointer: int, size: int) -> ExitHook | None:
        self._streams.use(tracee, descriptor)
        address = tracee.read(pointer, min(size & 0xFFFFFFFF, 128)) if pointer else b""
        family = _family(address)
        if family == _UNIX:
            return self._reach_unix(tracee, address)
        if family in (_INET, _INET6):
            port = int.from_bytes(address[2:4], "big")
            host = address[4:8] if family == _INET else address[8:24]
            listeners = _listeners(tracee, port) if _is_loopback(host) else ()
            detail = f"the network ({_describe(host, port)})"
            self._recorder.contact(listeners, Reason.NETWORK, detail, 1)
        elif family not in (0, _NETLINK):
            self._recorder.doubt(Reason.NETWORK, f"a socket of family {family}")
        return None

    def _reach_unix(self, tracee: Tracee, address: bytes) -> ExitHook | None:
        name = _unix_path(tracee, address)
        if name.startswith(_NAME_SERVICES):
            return None
        if name and (touch := self._recorder.resolver.resolve(tracee, name, True)):
            self._recorder.probe(touch, tracee.process.program)
            name = touch.path
        listener = _NAME + (name or address[2:])
        if listener in self._trace.owned:
            self._trace.unaccepted += 1
            return None
        shown = os.fsdecode(name or b"@" + address[3:].rstrip(b"\0"))

        def on_exit(result: int) -> None:
            if result not in (-errno.ENOENT, -errno.ECONNREFUSED, -errno.EACCES, -errno.ENOTDIR):
                detail = f"a daemon's socket ({shown})"
                self._recorder.contact((listener,), Reason.NETWORK, detail, 1)

        return on_exit

    def _accepted(self, result: int) -> None:
        self._trace.unaccepted -= result >= 0


def _listeners(tracee: Tracee, port: int) -> tuple[bytes, ...]:
    """The sockets that are bound to the port, and connected to nothing."""
    found = []
    for table in ("tcp", "tcp6", "udp", "udp6"):
        try:
            with open(f"/proc/{tracee.tid}/net/{table}", "rb") as lines:
                for fields in map(bytes.split, lines):
                    is_open = fields[2].endswith(b":0000") or table.startswith("udp")
                    if is_open and fields[1].endswith(b":%04X" % port):
                        found.append(_INODE + fields[9])
        except FileNotFoundError:
            continue
    return tuple(found)


def _family(address: bytes) -> int:
    return int.from_bytes(address[:2], "little")


def _unix_path(tracee: Tracee, address: bytes) -> bytes:
    """Empty for a name in the abstract namespace."""
    text = address[2:].partition(b"\0")[0]
    return text and os.path.join(tracee.descriptor_link(AT_FDCWD), text)


def _is_loopback(host: bytes) -> bool:
    host = host.removeprefix(bytes(10) + b"\xff\xff")
    return not any(host) or host == bytes(15) + b"\1" or (len(host) == 4 and host[0] == 127)


def _describe(host: bytes, port: int) -> str:
    if len(host) == 4:
        return f"{'.'.join(map(str, host))}:{port}"
    return f"[{host.hex(':', 2)}]:{port}"
