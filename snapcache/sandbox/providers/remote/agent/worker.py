"""A worker's end of its channel. Each worker is a process, and serves one channel."""

from __future__ import annotations

import errno
import socket

from .wire import PIECE_SIZE, Splitter, frame, unframe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping
    from typing import Any

    Message = tuple[list[Any], bytes]


class Line:
    """Raises EOFError or ConnectionError once the channel is dropped, or the hub has died."""

    def __init__(self, channel: int, hub: socket.socket) -> None:
        self.hub = hub
        self._channel = channel
        self._splitter = Splitter()

    def send(self, *words: Any, body: bytes = b"") -> None:
        self.hub.sendall(frame(self._channel, list(words), body))

    def read(self) -> Iterator[Message]:
        """What one read completes."""
        data = self.hub.recv(PIECE_SIZE)
        if not data:
            raise EOFError
        for _, whole in self._splitter.feed(data):
            yield unframe(whole)

    def answer_calls(self, calls: Mapping[str, Callable[..., Any]]) -> None:
        """Each takes the body and the words. It returns a word, or a pair of a word and a body."""
        while True:
            for (verb, *words), body in self.read():
                try:
                    result = calls[verb](body, *words)
                except OSError as error:
                    self.send(*failure_words(error))
                else:
                    word, body = result if isinstance(result, tuple) else (result, b"")
                    self.send("ok", word, body=body)


def failure_words(error: OSError) -> list[str]:
    """By its name, as numbers differ between systems."""
    return ["error", errno.errorcode.get(error.errno or 0, "EIO"), error.strerror or str(error)]
