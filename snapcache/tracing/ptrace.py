"""ptrace requests, the same on x86-64 and aarch64."""

from __future__ import annotations

import ctypes
import errno
import os
from _struct import Struct

from snapcache.host.kernel import checked, libc
from snapcache.host.signals import signal

CONTINUE = 7
DETACH = 17
UNTIL_SYSCALL = 24
INTERRUPT = 0x4207
LISTEN = 0x4208
_GET_EVENT_MESSAGE = 0x4201
_GET_SIGNAL_INFO = 0x4202
_GET_REGISTERS = 0x4204
_SET_REGISTERS = 0x4205
_SEIZE = 0x4206
_GET_SIGNAL_MASK = 0x420A
_SET_SIGNAL_MASK = 0x420B
_GET_SYSCALL_INFO = 0x420E

EVENT_CLONE, EVENT_EXEC = 3, 4
EVENT_SECCOMP = 7
EVENT_STOP = 128
SYSCALL_STOP = 0x85
AT_ENTRY, AT_EXIT = 1, 2
WAIT_ALL = 0x40000000
STOPPING_SIGNALS = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)

# TRACESYSGOOD; the events of fork, vfork, clone, exec and seccomp; and EXITKILL: without its tracer
# every filtered call of a process would fail, and it is better dead than wrong.
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
_RESULT_REGISTER = {"x86_64": 10, "aarch64": 0}

# For each stop's requests, which fail only if the tracee has been killed. It keeps neither errno
# nor argtypes, and holds the GIL: each would add to the cost. Ints pass as C ints.
request = ctypes.PyDLL(None).ptrace

# The sets of registers: the general ones, and on aarch64 the number of the syscall.
GENERAL_REGISTERS, SYSCALL_NUMBER = 1, 0x404
_SENT_BY_A_PROCESS = (0, -1, -6)
_SENT_BY_THE_KERNEL = 0x80

_info = ctypes.create_string_buffer(88)
_info_words = memoryview(_info).cast("B").cast("I")
_info_address = ctypes.byref(_info)
_unpack_call = Struct("<24x7Q").unpack_from


class EndedError(Exception):
    """The process has ended, and its parent has been told."""

    def __init__(self, status: int) -> None:
        self.status = status


def seize(pid: int) -> None:
    checked(libc.ptrace(_SEIZE, pid, None, ctypes.c_ulong(_OPTIONS)))


def prove_readable(pid: int) -> None:
    """Of a seized process that waits. Raises OSError if this host would hide its calls from us."""
    checked(libc.ptrace(INTERRUPT, pid, None, None))
    os.waitpid(pid, WAIT_ALL)
    try:
        if libc.ptrace(_GET_SYSCALL_INFO, pid, 88, _info) == -1:
            raise OSError(errno.EIO, "it can't describe a syscall, as before Linux 5.3")
        # It is a fork of ours, so it has that buffer at the same address.
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            os.pread(memory.fileno(), 1, ctypes.addressof(_info))
    finally:
        request(CONTINUE, pid, None, None)


def read_call(tid: int) -> tuple[int, ...]:
    """At a syscall stop: the number, then six arguments."""
    if request(_GET_SYSCALL_INFO, tid, 88, _info_address) == -1:
        raise (
            OSError(errno.EIO, "a syscall can't be read") if is_stopped(tid) else ProcessLookupError
        )
    return _unpack_call(_info_words)


def note_stop(tid: int) -> bool:
    """For `last_stop_kind` and `last_result`. False if it has been killed."""
    return bool(request(_GET_SYSCALL_INFO, tid, 88, _info) != -1)


def is_stopped(tid: int) -> bool:
    return bool(request(_GET_EVENT_MESSAGE, tid, None, ctypes.byref(ctypes.c_ulong())) != -1)


def last_architecture() -> int:
    return _info_words[1]


def last_stop_kind() -> int:
    return _info.raw[0]


def last_result() -> int:
    """After `read_call` at a syscall's exit: its result, or minus its errno."""
    return int.from_bytes(_info.raw[24:32], "little", signed=True)


def event_message(tid: int) -> int:
    message = ctypes.c_ulong()
    checked(libc.ptrace(_GET_EVENT_MESSAGE, tid, None, ctypes.byref(message)))
    return message.value


def signal_sender(tid: int) -> int | None:
    """At a signal's delivery: who sent it. 0 is the kernel; None a fault, a timer or a child."""
    about = (ctypes.c_int * 32)()
    checked(libc.ptrace(_GET_SIGNAL_INFO, tid, None, about))
    code, sender = about[2], about[4]
    return sender if code in _SENT_BY_A_PROCESS else 0 if code == _SENT_BY_THE_KERNEL else None


def swap_signal_mask(tid: int, mask: int) -> int:
    old = ctypes.c_uint64()
    checked(libc.ptrace(_GET_SIGNAL_MASK, tid, 8, ctypes.byref(old)))
    checked(libc.ptrace(_SET_SIGNAL_MASK, tid, 8, ctypes.byref(ctypes.c_uint64(mask))))
    return old.value


def read_registers(tid: int) -> list[int]:
    registers = (ctypes.c_long * 64)()
    vector = (ctypes.c_ulong * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
    checked(libc.ptrace(_GET_REGISTERS, tid, GENERAL_REGISTERS, vector))
    return registers[: vector[1] // 8]


def write_registers(tid: int, values: list[int], kind: int = GENERAL_REGISTERS) -> None:
    register = ctypes.c_long if kind == GENERAL_REGISTERS else ctypes.c_int
    registers = (register * len(values))(*values)
    vector = (ctypes.c_ulong * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
    checked(libc.ptrace(_SET_REGISTERS, tid, kind, vector))


def set_result(tid: int, result: int) -> None:
    registers = read_registers(tid)
    registers[_RESULT_REGISTER[os.uname().machine]] = result
    write_registers(tid, registers)
