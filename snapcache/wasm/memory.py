"""A guest's memory, mapped here instead of by wasmtime.

wasmtime's own limit makes `memory.grow` return -1 and tells nobody. Owning the mapping gives the
refusal, the peak, and one limit over the linear memory and the heap that holds exceptions.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
import sys
from collections.abc import Callable
from typing import Any

import wasmtime
from wasmtime import _bindings as ffi

from snapcache.errors import UnavailableError
from snapcache.wasm.errors import MemoryLimitExceededError, TrapError

_LINEAR_MEMORY = 0
_PROT_NONE = 0
_MAP_FAILED = ctypes.c_void_p(-1).value
_HUGE_PAGE = 2 << 20

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.mprotect.argtypes = _libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


class _Region:
    """Address space of which only the first `size` bytes can be touched.

    Compiled code leaves out bounds checks, and counts on a fault anywhere in the rest.
    """

    def __init__(self, capacity: int, guard: int) -> None:
        self._length = guard + capacity + guard + _HUGE_PAGE
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        self._start = _libc.mmap(None, self._length, _PROT_NONE, flags, -1, 0)
        if self._start == _MAP_FAILED:
            raise _unavailable("reserve 4 GiB of address space")
        self.base: int = -(-(self._start + guard) // _HUGE_PAGE) * _HUGE_PAGE
        self.capacity = capacity
        self.size = 0
        if sys.platform == "linux":
            # Far fewer page faults. It is only advice, so a refusal does not matter.
            _libc.madvise(self.base, capacity, mmap.MADV_HUGEPAGE)

    def grow(self, size: int) -> None:
        protection = mmap.PROT_READ | mmap.PROT_WRITE
        if size > self.size and _libc.mprotect(self.base + self.size, size - self.size, protection):
            raise _unavailable("commit memory")
        self.size = size

    def unmap(self) -> None:
        _libc.munmap(self._start, self._length)


def _unavailable(action: str) -> UnavailableError:
    cause = os.strerror(ctypes.get_errno())
    return UnavailableError(f"can't {action} for the guest ({cause}); check `ulimit -v` and `-d`")


class Memory:
    """Every access is checked, and one out of bounds is a trap."""

    def __init__(self, limit: int, stop: Callable[[BaseException], None]) -> None:
        self.peak = 0  # Memory never shrinks, so this is also the present size.
        self._limit = limit
        self._stop = stop
        self._regions: list[_Region] = []
        self._linear: _Region | None = None
        self._view = memoryview(b"")
        self._callbacks: list[object] = []  # wasmtime holds only their addresses.

    def serve(self, config: wasmtime.Config) -> None:
        creator = ffi.wasmtime_memory_creator_t()
        creator.new_memory = self._callback(ffi.wasmtime_new_memory_callback_t, self._create)
        ffi.wasmtime_config_host_memory_creator_set(config.ptr(), ctypes.byref(creator))

    def close(self) -> None:
        """Only once the store is gone."""
        self._view = memoryview(b"")
        self._callbacks.clear()
        while self._regions:
            self._regions.pop().unmap()

    def check(self, address: int, size: int) -> None:
        if address + size > len(self._view):
            raise TrapError(f"it passed the host {size:,} bytes at {address:#x}, out of bounds")

    def read(self, address: int, size: int) -> bytes:
        self.check(address, size)
        return bytes(self._view[address : address + size])

    def write(self, address: int, data: bytes) -> None:
        self.check(address, len(data))
        if data:
            self._view[address : address + len(data)] = data

    def store(self, address: int, layout: str, *values: int) -> None:
        self.write(address, struct.pack(layout, *values))

    def _callback(self, prototype: Any, function: Callable[..., int]) -> Any:
        def guarded(_: object, *arguments: object) -> int:
            try:
                return function(*arguments)
            except BaseException as error:  # ctypes would print it, and report success.
                self._stop(error)
                return ctypes.cast(ffi.wasmtime_error_new(b"refused"), ctypes.c_void_p).value or 0

        self._callbacks.append(prototype(guarded))
        return self._callbacks[-1]

    def _create(self, requests: Any, results: Any) -> int:
        request, result = requests[0], results[0]
        region = _Region(request.reserved_size_in_bytes, request.guard_size_in_bytes)
        self._regions.append(region)
        if request.kind == _LINEAR_MEMORY:
            self._linear = region

        def describe(_: object, size: Any, capacity: Any) -> int:
            size[0], capacity[0] = region.size, region.capacity
            return region.base

        self._callbacks.append(ffi.wasmtime_memory_get_callback_t(describe))
        result.env, result.get_memory = None, self._callbacks[-1]
        result.grow_memory = self._callback(
            ffi.wasmtime_memory_grow_callback_t, lambda size: self._grow(region, size)
        )
        result.finalizer = type(result.finalizer)()
        return self._grow(region, request.minimum)

    def _grow(self, region: _Region, size: int) -> int:
        total = self.peak - region.size + size
        if total > self._limit or size > region.capacity:
            raise MemoryLimitExceededError(self._limit, total)
        region.grow(size)
        self.peak = total
        if region is self._linear:
            self._view = memoryview((ctypes.c_char * size).from_address(region.base)).cast("B")
        return 0
