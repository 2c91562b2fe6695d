"""Passes a command's output on, byte for byte, and shows it to a listener."""

from __future__ import annotations

import os
import select

from snapcache.process import descriptors
from snapcache_store.files import write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

    from snapcache.process.job import Listener
    from snapcache.process.terminal import StandIn

_READ_SIZE = 1 << 16
# Enough reads to empty the largest pipe, and few enough that a chatty daemon can't hold us.
_FINAL_READS = 512


class Outputs:
    def __init__(self, listener: Listener | None) -> None:
        self._listener = listener
        # Our end of each pipe or pseudo-terminal -> the stream that it feeds.
        self.readers: dict[int, int] = {}
        # A stream of the command -> its end.
        self.writers: dict[int, int] = {}
        self.terminals: list[StandIn] = []
        self.failure = 0  # the errno of a write that failed
        self._held: dict[int, BinaryIO] = {}
        if listener is None:
            return
        for stream in (1, 2):
            kind = descriptors.kind_of(stream)
            if stream == 2 and descriptors.outputs_are_joined():
                self.writers[2] = self.writers[1]
            elif kind != descriptors.CLOSED:
                reader, self.writers[stream] = (
                    self._open_terminal(stream) if kind == descriptors.TERMINAL else os.pipe()
                )
                os.set_blocking(reader, False)
                self.readers[reader] = stream

    def close_writers(self) -> None:
        for writer in set(self.writers.values()):
            os.close(writer)
        self.writers = {}

    def pass_on(self, reader: int) -> bool:
        """Move one read's worth. Returns whether there may be more right now."""
        try:
            data = os.read(reader, _READ_SIZE)
        except BlockingIOError:
            return False
        except OSError:
            data = b""  # how a pseudo-terminal says that its other end is closed
        stream = self.readers[reader]
        if data and self._listener:
            self._listener(stream, data)
        # Closing our end gives the command the SIGPIPE that it would have had.
        data = data if self._write(stream, data) else b""
        if not data:
            self._close(reader)
        return bool(data)

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def hold(self) -> None:
        """Keep back what goes to files, until `release`."""
        import tempfile

        for stream in set(self.readers.values()) - self._held.keys():
            if descriptors.kind_of(stream) == descriptors.FILE:
                self._held[stream] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def release(self) -> None:
        held, self._held = self._held, {}
        for stream, spool in held.items():
            with spool:
                spool.seek(0)
                while (data := spool.read(_READ_SIZE)) and self._write(stream, data):
                    pass

    def finish(self) -> None:
        """Pass on what is left. A leftover process's later output goes through a helper."""
        for reader in list(self.readers):
            for _ in range(_FINAL_READS):
                if not self.pass_on(reader):
                    break
        self.release()
        for terminal in self.terminals:
            terminal.restore()
        if self.readers:
            self._detach_relay()
        for reader in list(self.readers):
            self._close(reader)

    def _write(self, stream: int, data: bytes) -> bool:
        try:
            write_all(self._held[stream].fileno() if stream in self._held else stream, data)
        except OSError as error:
            self.failure = error.errno or 1
            return False
        return True

    def _open_terminal(self, stream: int) -> tuple[int, int]:
        from snapcache.process.terminal import StandIn

        self.terminals.append(StandIn(stream))
        return os.dup(self.terminals[-1].reader), self.terminals[-1].writer

    def _close(self, reader: int) -> None:
        del self.readers[reader]
        os.close(reader)

    def _detach_relay(self) -> None:
        if child := os.fork():
            os.waitpid(child, 0)
            return
        try:
            if os.fork() == 0:
                os.setsid()
                self._listener = None
                descriptors.close_all_but({*self.readers, *self.readers.values()})
                while self.readers:
                    for reader in select.select(list(self.readers), [], [])[0]:
                        self.pass_on(reader)
        finally:
            os._exit(0)
