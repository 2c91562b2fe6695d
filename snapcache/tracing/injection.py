"""Has a stopped process make syscalls of our choosing, with no change to its code.

Each is made through the syscall instruction at which the process stopped.
"""

from __future__ import annotations

import errno
import os
import struct

from snapcache.host.kernel import PR_SET_NO_NEW_PRIVS
from snapcache.named_tuple import NamedTuple
from snapcache.tracing import ptrace, syscalls
from snapcache.tracing.ptrace import STOPPING_SIGNALS, EndedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_MACHINE = os.uname().machine
# The kernel's own results for a call that it is going to start again.
RESTARTS = range(-516, -511)
_PR_SET_PTRACER = 0x59616D61
_FUTEX_WAIT_PRIVATE = 128
_SET_FILTER, _FOR_ALL_THREADS = 1, 1
_READ_WRITE, _PRIVATE_ANONYMOUS = 3, 0x22
_ALL_SIGNALS = (1 << 64) - 1
# A new program's stack has 128 KiB below its pointer, and the nearest 128 bytes are its own.
_SCRATCH_BELOW_STACK = 64 << 10


class _Layout(NamedTuple):
    """Places among the registers."""

    instruction_size: int
    counter: int
    stack: int
    number: int
    arguments: Sequence[int]
    # The number of the call that is under way. aarch64 has a set of registers for it.
    current: int | None


_LAYOUTS = {
    "x86_64": _Layout(2, 16, 19, 10, (14, 13, 12, 7, 9, 8), 15),
    "aarch64": _Layout(4, 32, 31, 8, (0, 1, 2, 3, 4, 5), None),
}


class Start(NamedTuple):
    """A program's first syscall, which it has yet to make."""

    instruction: int
    stack: int
    call: Sequence[int]


class Injector:
    """Its methods wait for this process alone. They raise EndedError if it is killed."""

    def __init__(self, tid: int, instruction: int) -> None:
        self._tid = tid
        self.instruction = instruction
        self._layout = _LAYOUTS[_MACHINE]
        self._numbers = syscalls.numbers(syscalls.INJECTED, _MACHINE)

    def call(self, name: str, *arguments: int) -> int:
        """Returns the result, or minus the errno."""
        self.prepare((self._numbers[name], *arguments))
        return self._finish_call()

    def call_instead(self, name: str, *arguments: int) -> int:
        """At the entry of another syscall, which is then not made."""
        self.prepare((self._numbers[name], *arguments), is_entered=True)
        return self._finish_call()

    def prepare(self, call: Sequence[int], *, is_entered: bool = False) -> None:
        """Once it goes on, it makes this call: a number, and then arguments."""
        layout, current = self._layout, call[0] if is_entered else -1
        try:
            registers = ptrace.read_registers(self._tid)
            for place, value in zip((layout.number, *layout.arguments), call, strict=False):
                registers[place] = value
            if not is_entered:
                registers[layout.counter] = self.instruction
            if layout.current is None:
                ptrace.write_registers(self._tid, [current], ptrace.SYSCALL_NUMBER)
            else:
                registers[layout.current] = current
            ptrace.write_registers(self._tid, registers)
        except ProcessLookupError:
            self.wait()
            raise

    def sleep_untraced(self, word: int) -> None:
        """`word` is the address of four zero bytes."""
        self.prepare((self._numbers["futex"], word, _FUTEX_WAIT_PRIVATE, 0, 0))
        ptrace.request(ptrace.DETACH, self._tid, None, None)

    def exit(self, code: int) -> None:
        self.prepare((self._numbers["exit_group"], code))
        ptrace.request(ptrace.DETACH, self._tid, None, None)

    def put(self, address: int, data: bytes) -> None:
        memory = os.open(f"/proc/{self._tid}/mem", os.O_WRONLY)
        try:
            os.pwrite(memory, data, address)
        finally:
            os.close(memory)

    def add_filter(self, program: bytes, scratch: int) -> bool:
        self.put(scratch, struct.pack("<QQ", len(program) // 8, scratch + 16) + program)
        result = self.call("seccomp", _SET_FILTER, _FOR_ALL_THREADS, scratch)
        if result == -errno.EACCES:
            # In a user namespace the supervisor had privileges, which the command has not.
            self.call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            result = self.call("seccomp", _SET_FILTER, _FOR_ALL_THREADS, scratch)
        return result == 0

    def map(self, size: int, protection: int) -> int:
        """The address of new memory, or 0."""
        return max(self.call("mmap", 0, size, protection, _PRIVATE_ANONYMOUS, -1, 0), 0)

    def wait(self) -> int:
        """The status of its next stop. One by job control lasts until it is continued."""
        while True:
            status = os.waitpid(self._tid, ptrace.WAIT_ALL)[1]
            if not os.WIFSTOPPED(status):
                raise EndedError(status)
            if status >> 16 != ptrace.EVENT_STOP or os.WSTOPSIG(status) not in STOPPING_SIGNALS:
                return status
            ptrace.request(ptrace.LISTEN, self._tid, None, None)

    def _finish_call(self) -> int:
        delivered = 0
        while True:
            ptrace.request(ptrace.UNTIL_SYSCALL, self._tid, None, delivered)
            status = self.wait()
            is_step = os.WSTOPSIG(status) == ptrace.SYSCALL_STOP
            delivered = 0 if is_step or status >> 16 else os.WSTOPSIG(status)
            if is_step and ptrace.note_stop(self._tid):
                result = ptrace.last_result()
                if ptrace.last_stop_kind() == ptrace.AT_EXIT and result not in RESTARTS:
                    return result


def scratch_of(start: Start) -> int:
    """An address at which 32 KiB are free, until the program goes on."""
    return (start.stack - _SCRATCH_BELOW_STACK) & ~15


def park(pid: int, call: Sequence[int], next_tracer: int) -> Start:
    """At the entry of a program's first syscall: let it sleep, untraced, until `take_over`.

    Its filters stay, and its parent sees no stop.
    """
    layout, registers = _LAYOUTS[_MACHINE], ptrace.read_registers(pid)
    instruction = registers[layout.counter] - layout.instruction_size
    start = Start(instruction, registers[layout.stack], call)
    injector = Injector(pid, instruction)
    # Where Yama is on, only an ancestor may trace a process that has not named its tracer.
    injector.call_instead("prctl", _PR_SET_PTRACER, next_tracer, 0, 0, 0)
    injector.put(scratch_of(start), bytes(4))
    injector.sleep_untraced(scratch_of(start))
    return start


def take_over(pid: int, start: Start) -> Injector:
    """Raises OSError if the parked process can't be traced."""
    injector = Injector(pid, start.instruction)
    ptrace.seize(pid)
    ptrace.request(ptrace.INTERRUPT, pid, None, None)
    while not (status := injector.wait()) >> 16:
        # A signal came first. No handler is set yet, so it kills or does nothing.
        ptrace.request(ptrace.CONTINUE, pid, None, os.WSTOPSIG(status))
        ptrace.request(ptrace.INTERRUPT, pid, None, None)
    return injector


class Interlude:
    """Lends an Injector at a syscall's exit, in a program that may have threads and handlers."""

    def __init__(self, tid: int) -> None:
        self._tid = tid

    def __enter__(self) -> Injector:
        layout, self._registers = _LAYOUTS[_MACHINE], ptrace.read_registers(self._tid)
        self._mask = ptrace.swap_signal_mask(self._tid, _ALL_SIGNALS)
        return Injector(self._tid, self._registers[layout.counter] - layout.instruction_size)

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not EndedError:
            ptrace.write_registers(self._tid, self._registers)
            ptrace.swap_signal_mask(self._tid, self._mask)


def add_filter_midway(tid: int, program: bytes) -> bool:
    with Interlude(tid) as injector:
        size = len(program) + 16
        if not (scratch := injector.map(size, _READ_WRITE)):
            return False
        is_added = injector.add_filter(program, scratch)
        injector.call("munmap", scratch, size)
        return is_added
