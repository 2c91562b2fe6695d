"""The caller's end of the connection to an agent: many channels over one stream."""

from __future__ import annotations

import errno
import os
import select
import socket
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from queue import SimpleQueue
from typing import Any, TypeVar

from snapcache.errors import SnapcacheError, UsageError
from snapcache.sandbox.helper.interpreter import end_writing
from snapcache.sandbox.providers.remote.agent import wire
from snapcache.sandbox.providers.remote.carrier import Carrier, printable

Message = tuple[list[Any], bytes]
Kind = TypeVar("Kind", bound="Channel")

_SILENCE_SECONDS = 6 * wire.HEARTBEAT_SECONDS
_MOST_NOISE = 1 << 20
_CALLS_IN_FLIGHT = 8
_CLOSED: Message = (["closed"], b"")


class Link:
    """A thread reads and another writes, so that no caller waits on the stream or tears a frame."""

    def __init__(self, carrier: Carrier) -> None:
        self.carrier = carrier
        self.owner = os.getpid()
        self.hub = Channel(self, wire.HUB)
        self._channels = {wire.HUB: self.hub}
        self._numbers = count(wire.HUB + 1)
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._mutex = threading.Lock()
        self._is_broken = False
        self._is_greeted = False
        self._fault = ""
        self._threads = [
            threading.Thread(target=job, daemon=True) for job in (self._read, self._write)
        ]

    def start(self) -> None:
        """Waits for the agent's greeting."""
        for thread in self._threads:
            thread.start()
        self.hub.reply()

    def open(self, worker: str, kind: Callable[[Link, int], Kind]) -> Kind:
        with self._mutex:
            channel = kind(self, next(self._numbers))
            self._channels[channel.number] = channel
            if self._is_broken:
                channel.deliver(_CLOSED)
        channel.unsent = wire.frame(wire.HUB, ["start", channel.number, worker])
        return channel

    def send(self, frame: bytes) -> None:
        if not self._is_broken:
            self._outbox.put(frame)

    def forget(self, channel: Channel) -> None:
        with self._mutex:
            self._channels.pop(channel.number, None)

    @property
    def is_broken(self) -> bool:
        return self._is_broken

    def failure(self) -> SnapcacheError:
        """Of a channel that has closed before its time."""
        place = self.carrier.place
        if not self._is_broken:
            return SnapcacheError(f"a process of snapcache's on {place} was killed; try again")
        cause = self._fault or self.carrier.explain()
        if not self._is_greeted:
            return SnapcacheError(f"the sandbox on {place} can't be reached: {cause}")
        return SnapcacheError(
            f"the connection to the sandbox on {place} was lost: {cause}. "
            "If the sandbox has a name, close it and attach it again"
        )

    def close(self) -> str:
        """As the carrier's."""
        stream = self.carrier.stream
        self._outbox.put(None)
        end_writing(stream)
        try:
            return self.carrier.close()
        finally:
            with suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)
            for thread in self._threads:
                if thread.ident:
                    thread.join()
            stream.close()

    def _write(self) -> None:
        with suppress(OSError):
            while frame := self._outbox.get():
                frames, size = [frame], len(frame)
                while frame and size < wire.WINDOW and not self._outbox.empty():
                    frames.append(frame := self._outbox.get() or b"")
                    size += len(frame)
                self.carrier.stream.sendall(b"".join(frames), socket.MSG_NOSIGNAL)
                if not frame:
                    return

    def _read(self) -> None:
        try:
            self._take_frames()
        except (ValueError, RecursionError, zlib.error) as error:
            self._fault = f"it sent what is not understood ({printable(str(error))})"
        except OSError:
            pass
        finally:
            with self._mutex:
                self._is_broken = True
                channels = list(self._channels.values())
            for channel in channels:
                channel.deliver(_CLOSED)
            with suppress(OSError):
                self.carrier.stream.shutdown(socket.SHUT_RDWR)

    def _take_frames(self) -> None:
        splitter, noise, unconfirmed = wire.Splitter(), b"", 0
        for data in self._pieces():
            if not self._is_greeted:
                noise, greeting, data = (noise + data).partition(wire.GREETING)
                if len(noise) > _MOST_NOISE:
                    raise ValueError("a login script prints too much")
                if not greeting:
                    continue
                self._is_greeted = True
                self.hub.deliver((["ok", None], b""))
            for number, whole in splitter.feed(data):
                message = wire.unframe(whole)
                if message[0] != ["alive"] and (channel := self._channels.get(number)):
                    channel.deliver(message)
            if (unconfirmed := unconfirmed + len(data)) >= wire.PIECE_SIZE:
                self.hub.send("confirm", unconfirmed)
                unconfirmed = 0

    def _pieces(self) -> Iterator[bytes]:
        source = select.poll()
        source.register(self.carrier.stream, select.POLLIN)
        while source.poll(_SILENCE_SECONDS * 1000):
            if not (data := self.carrier.stream.recv(wire.WINDOW)):
                return
            yield data
        self._fault = f"it said nothing for {_SILENCE_SECONDS} s"


class Channel:
    """To one worker of the agent. One thread at a time may wait on it."""

    def __init__(self, link: Link, number: int) -> None:
        self.link = link
        self.number = number
        self.is_closed = False
        # A new channel's first frames wait for `flush`, since on a cloud each write is a request.
        self.unsent = b""
        self._inbox: SimpleQueue[Message] = SimpleQueue()

    def send(self, *words: Any, body: bytes = b"") -> None:
        frame = wire.frame(self.number, list(words), body)
        if self.unsent:
            self.unsent += frame
        else:
            self.link.send(frame)

    def flush(self) -> None:
        if self.unsent:
            self.link.send(self.unsent)
            self.unsent = b""

    def deliver(self, message: Message) -> None:
        """In the link's reading thread, so it must not wait."""
        self.is_closed |= message[0] == _CLOSED[0]
        self._inbox.put(message)

    def receive(self, seconds: float | None = None) -> Message:
        """Raises the far side's OSError, and `queue.Empty` after those seconds."""
        # A forked child has neither the stream nor the threads, and would wait for ever.
        if os.getpid() != self.link.owner:
            raise UsageError(
                "a remote sandbox works only in the process that opened it; open another here"
            )
        self.flush()
        words, body = self._inbox.get(timeout=seconds)
        if words == _CLOSED[0]:
            self._inbox.put(_CLOSED)
            raise self.link.failure()
        if words[0] == "error":
            number = getattr(errno, str(words[1]), None)
            raise OSError(number if isinstance(number, int) else errno.EIO, printable(words[2]))
        return words, body

    def reply(self) -> tuple[Any, bytes]:
        words, body = self.receive()
        return words[1], body

    def call(self, *words: Any, body: bytes = b"") -> Any:
        self.send(*words, body=body)
        return self.reply()[0]

    def call_each(self, calls: Iterable[Message]) -> Iterator[tuple[Any, bytes]]:
        """Several are on their way at once. After a failure the channel is of no further use."""
        pending = 0
        for words, body in calls:
            self.send(*words, body=body)
            if (pending := pending + 1) == _CALLS_IN_FLIGHT:
                pending -= 1
                yield self.reply()
        for _ in range(pending):
            yield self.reply()

    def drop(self) -> None:
        """Ends its worker, and all that it has started."""
        self.link.forget(self)
        self.link.hub.send("drop", self.number)
        self.deliver(_CLOSED)
