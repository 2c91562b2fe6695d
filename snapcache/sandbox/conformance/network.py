"""Private networks, and ports."""

from __future__ import annotations

import socket
import sys

from snapcache.errors import UnavailableError
from snapcache.sandbox.conformance.trial import PATIENCE_SECONDS, Trial, native, raises, same
from snapcache.sandbox.handle import Sandbox

_SERVER = """
import socket, sys
server = socket.socket()
server.bind(("127.0.0.1", int(sys.argv[1])))
server.listen(5)
print(server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as line:
        line.sendall(sys.argv[2].encode() + line.makefile("rb").read())
"""


@native
def check_expose_on_a_shared_network(trial: Trial) -> None:
    box = trial.box
    trial.output("exit 0")
    if box.traits.interactive:
        same(_answer(box.expose(_serve(box, 0, "shared"))), b"shared?")
    else:
        same(0 < box.expose(8000) < 1 << 16, True)


@native
def check_two_private_networks_have_the_same_port(trial: Trial) -> None:
    trial.output("exit 0")
    if not trial.box.traits.private_network:
        with raises(UnavailableError):
            trial.open(network="private")
        return
    first = trial.open(network="private")
    boxes = {"first": first, "second": trial.owning(first.fork())}
    ports = {name: box.expose(_serve(box, 8000, name)) for name, box in boxes.items()}
    same([_answer(port) for port in ports.values()], [b"first?", b"second?"])
    same(first.expose(8000), ports["first"])
    first.close()
    with raises(ConnectionError):
        _answer(ports["first"])


def python(code: str, *words: str) -> list[str]:
    """The sandbox's own, or else ours."""
    line = 'exec "$(command -v "$0" || echo python3)" -I -S -c "$@"'
    return ["sh", "-c", line, sys.executable, code, *words]


def _serve(box: Sandbox, port: int, word: str) -> int:
    return int(next(box.spawn(python(_SERVER, str(port), word)).stdout, b"0"))


def _answer(port: int) -> bytes:
    with socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS) as line:
        line.sendall(b"?")
        line.shutdown(socket.SHUT_WR)
        with line.makefile("rb") as answer:
            return answer.read()
