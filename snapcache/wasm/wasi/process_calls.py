"""The WASI calls for arguments, time, randomness and exit."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence

from blake3 import blake3

from snapcache.errors import UsageError
from snapcache.wasm.guest import Guest
from snapcache.wasm.wasi import rights
from snapcache.wasm.wasi.abi import PIECE_SIZE, Errno, RefusedError
from snapcache.wasm.wasi.clock import Clock
from snapcache.wasm.wasi.descriptors import Descriptors

# Each look at a clock moves it on, so that a guest that spins until some time gets there.
_TICK_NS = 1000
_REAL_TIME, _CLOCKS = 0, 4
_CLOCK_EVENT, _READ_EVENT, _WRITE_EVENT = range(3)
_ABSOLUTE = 1
_MAX_SUBSCRIPTIONS = 4096
_SUBSCRIPTION = struct.Struct("<QB7xI4xQ8xH6x")
_EVENT = struct.Struct("<QHB5xQ8x")
_MAX_EXIT_CODE = 255


class Exit(BaseException):
    def __init__(self, code: int) -> None:
        self.code = code


class ProcessCalls:
    def __init__(
        self,
        guest: Guest,
        descriptors: Descriptors,
        clock: Clock,
        argv: Sequence[bytes],
        environment: Mapping[bytes, bytes],
        seed: int,
    ) -> None:
        self._memory = guest.memory
        self._watch = guest.watch
        self._descriptors = descriptors
        self._argv = argv
        self._variables = [b"%s=%s" % pair for pair in sorted(environment.items())]
        if any(b"\0" in text for text in (*argv, *self._variables)):
            raise UsageError("an argument or a variable holds a NUL byte, which WASI can't pass")
        self._random = blake3(b"%d" % seed)
        self._random_offset = 0
        self._clock = clock

    def args_sizes_get(self, count_at: int, size_at: int) -> None:
        self._store_sizes(self._argv, count_at, size_at)

    def args_get(self, pointers: int, buffer: int) -> None:
        self._store_strings(self._argv, pointers, buffer)

    def environ_sizes_get(self, count_at: int, size_at: int) -> None:
        self._store_sizes(self._variables, count_at, size_at)

    def environ_get(self, pointers: int, buffer: int) -> None:
        self._store_strings(self._variables, pointers, buffer)

    def clock_res_get(self, clock: int, resolution_at: int) -> None:
        self._now(clock)
        self._memory.store(resolution_at, "<Q", _TICK_NS)

    def clock_time_get(self, clock: int, _precision: int, time_at: int) -> None:
        self._clock.elapsed_ns += _TICK_NS
        self._memory.store(time_at, "<Q", self._now(clock))

    def random_get(self, buffer: int, size: int) -> None:
        self._memory.check(buffer, size)
        for done in range(0, size, PIECE_SIZE):
            self._watch.check()
            piece = self._random.digest(min(size - done, PIECE_SIZE), seek=self._random_offset)
            self._memory.write(buffer + done, piece)
            self._random_offset += len(piece)

    def sched_yield(self) -> None:
        """There is no other thread to yield to."""

    def proc_exit(self, code: int) -> None:
        # A failure stays one, even where its low byte is zero.
        raise Exit(code & _MAX_EXIT_CODE or min(code, 1))

    def poll_oneoff(self, subscriptions: int, events: int, count: int, count_at: int) -> None:
        """Files are always ready. A sleep takes real time, and moves the clock by just as much."""
        if not 0 < count <= _MAX_SUBSCRIPTIONS:
            raise RefusedError(Errno.INVAL)
        waits = []
        table = self._memory.read(subscriptions, count * _SUBSCRIPTION.size)
        for token, kind, subject, time, flags in _SUBSCRIPTION.iter_unpack(table):
            wait = errno = 0
            try:
                if kind == _CLOCK_EVENT:
                    now = self._now(subject)
                    wait = max(time - now, 0) if flags & _ABSOLUTE else time
                elif kind in (_READ_EVENT, _WRITE_EVENT):
                    self._descriptors.get(subject, rights.POLL)
                else:
                    raise RefusedError(Errno.INVAL)
            except RefusedError as refusal:
                errno = refusal.errno
            waits.append((wait, _EVENT.pack(token, errno, kind, int(kind != _CLOCK_EVENT))))
        shortest = min(wait for wait, _ in waits)
        self._watch.sleep(shortest / 1e9)
        self._clock.elapsed_ns += shortest
        due = [event for wait, event in waits if wait == shortest]
        self._memory.write(events, b"".join(due))
        self._memory.store(count_at, "<I", len(due))

    def _now(self, clock: int) -> int:
        if clock >= _CLOCKS:
            raise RefusedError(Errno.INVAL)
        return self._clock.now_ns if clock == _REAL_TIME else self._clock.uptime_ns

    def _store_sizes(self, strings: Sequence[bytes], count_at: int, size_at: int) -> None:
        self._memory.store(count_at, "<I", len(strings))
        self._memory.store(size_at, "<I", sum(len(text) + 1 for text in strings))

    def _store_strings(self, strings: Sequence[bytes], pointers: int, buffer: int) -> None:
        for index, text in enumerate(strings):
            self._memory.write(buffer, text + b"\0")
            self._memory.store(pointers + 4 * index, "<I", buffer)
            buffer += len(text) + 1
