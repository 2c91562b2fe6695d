"""Moves bytes between a channel and a command or a connection, as fast as each side takes them."""

from __future__ import annotations

import os
import select

from .wire import PIECE_SIZE, WINDOW
from .worker import Line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Pump:
    """`readers` gives each descriptor's stream. `end_input` is called once all input is through."""

    def __init__(self, line: Line, orders: dict[str, Callable[..., Any]]) -> None:
        self.readers: dict[int, int] = {}
        self.feeder: int | None = None
        self.end_input: Callable[[], object] = lambda: None
        self.room = {1: WINDOW, 2: WINDOW}
        self.is_muted = False
        self._line = line
        self._orders = orders
        self._input = bytearray()
        self._is_input_ending = False
        self._taken = 0

    def turn(self, seconds: float | None = None, alarm: int | None = None) -> None:
        """Waits for one round of events, such as the `alarm` becoming readable."""
        sources, hub = select.poll(), self._line.hub.fileno()
        readers = [
            r for r, stream in self.readers.items() if self.is_muted or self.room[stream] > 0
        ]
        for source in (hub, *readers, *([] if alarm is None else [alarm])):
            sources.register(source, select.POLLIN)
        if self._input and self.feeder is not None:
            sources.register(self.feeder, select.POLLOUT)
        for source, _ in sources.poll(seconds and seconds * 1000):
            if source == hub:
                for (verb, *words), body in self._line.read():
                    self._obey(verb, words, body)
            elif source in self.readers:
                self.collect(source)
        self._feed()

    def type(self, data: bytes) -> None:
        """Input of our own, for which the caller gets no room."""
        self._input += data
        self._taken -= len(data)

    def collect(self, reader: int) -> bool:
        """Returns whether it gave something."""
        try:
            data = os.read(reader, PIECE_SIZE)
        except BlockingIOError:
            return False
        except OSError:
            data = b""  # a terminal that nobody has open, or a connection that was reset
        stream = self.readers[reader]
        if not data:
            del self.readers[reader]
            os.close(reader)
        if not self.is_muted:
            self.room[stream] -= len(data)
            self._line.send("output", stream, body=data)
        return bool(data)

    def _obey(self, verb: str, words: list[Any], body: bytes) -> None:
        if verb == "input":
            self._input += body
        elif verb == "end_input":
            self._is_input_ending = True
        elif verb == "room":
            self.room[words[0]] += words[1]
        else:
            self._orders[verb](*words)

    def _feed(self) -> None:
        if self.feeder is None:
            return
        try:
            size = os.write(self.feeder, self._input) if self._input else 0
        except BlockingIOError:
            size = 0
        except OSError:
            size = len(self._input)  # nobody reads it any more
        del self._input[:size]
        self._taken += size
        if self._taken >= PIECE_SIZE:
            self._line.send("taken", self._taken)
            self._taken = 0
        if self._is_input_ending and not self._input:
            self._is_input_ending = False
            self.end_input()
