"""Spares the stops of a program's `readlink` calls that find no link. Only on x86-64 with glibc.

gcc resolves each place where a header may be, name by name, and then opens it. That is two thirds
of its stops, and the opening teaches the same. A filter can't see a call's result, so the process
gets a detour in its copy of libc: it asks with a mark that the filter lets pass, and only if that
finds a link does it ask again, unmarked.
"""

from __future__ import annotations

import struct

from snapcache.tracing import injection
from snapcache.tracing.seccomp import QUIET_MARK
from snapcache.tracing.tracee import Tracee

_LOAD_NUMBER, _SYSCALL = b"\xb8\x59\0\0\0", b"\x0f\x05"
# libc's whole function up to its test for an error. At its start r9 is free.
_STUB = _LOAD_NUMBER + _SYSCALL + b"\x48\x3d\x01\xf0\xff\xff"
_SET_MARK, _CLEAR_MARK = b"\x41\xb9" + struct.pack("<I", QUIET_MARK), b"\x45\x31\xc9"
_TEST_RESULT, _JUMP_IF_ERROR, _JUMP = b"\x48\x85\xc0", b"\x0f\x88", b"\xe9"
_READ_AND_EXECUTE, _PAGE = 5, 4096


def add_detour(tracee: Tracee) -> None:
    """At the exit of a `readlink`. It does nothing unless all is as expected."""
    with injection.Interlude(tracee.tid) as injector:
        stub = injector.instruction - len(_LOAD_NUMBER)
        if len(tracee.process.threads) > 1 or tracee.read(stub, len(_STUB)) != _STUB:
            return
        page = injector.map(_PAGE, _READ_AND_EXECUTE)
        if page and abs(page - stub) < 1 << 30:
            try:
                injector.put(page, detour(page, stub))
                injector.put(stub, _leading(_JUMP, stub, page))
            except OSError:
                pass  # this kernel lets no tracer write to code


def detour(address: int, stub: int) -> bytes:
    """The code to put at `address`, for libc's function at `stub`."""
    syscall = stub + len(_LOAD_NUMBER)
    code = _SET_MARK + _LOAD_NUMBER + _SYSCALL + _CLEAR_MARK + _TEST_RESULT
    code += _leading(_JUMP_IF_ERROR, address + len(code), syscall + len(_SYSCALL)) + _LOAD_NUMBER
    return code + _leading(_JUMP, address + len(code), syscall)


def _leading(jump: bytes, address: int, target: int) -> bytes:
    return jump + struct.pack("<i", target - (address + len(jump) + 4))
