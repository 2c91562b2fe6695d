"""Builds and installs the BPF program that decides which syscalls stop for the tracer."""

from __future__ import annotations

import ctypes
import errno
import struct

from snapcache.host import kernel
from snapcache.tracing import nesting, syscalls
from snapcache.tracing.trace import LOW_DESCRIPTORS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_LOAD, _IF_EQUAL, _IF_ABOVE, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_ALLOW, _STOP, _FAIL = 0x7FFF0000, 0x7FF00000, 0x00050000
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16

_CLONE_UNTRACED = 0x800000
_SIGKILL = 9
# FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR change a file through a read-only descriptor.
ATTRIBUTE_IOCTLS = (0x40086602, 0x401C5820)

WIDTH_IOCTL = 0x5413
DUPLICATING_FCNTLS = (0, 1030)
# As the sixth argument of a readlink, which has three. See `quiet_links`.
QUIET_MARK = 0x9E3779B1
LOCKING_FCNTLS = (5, 6, 7, 36, 37, 38)

# The argument's index, the comparison, and the value. Only the low 32 bits are compared.
Test = tuple[int, int, int]


def _instruction(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("<HBBI", code, if_true, if_false, value)


def _if_any(tests: Sequence[Test], verdict: int, otherwise: bytes) -> bytes:
    return (
        b"".join(
            _instruction(_LOAD, _ARGUMENTS + 8 * index)
            + _instruction(comparison, value, 0, 1)
            + _instruction(_RETURN, verdict)
            for index, comparison, value in tests
        )
        + otherwise
    )


_ALWAYS_STOP = _instruction(_RETURN, _STOP)
_ALWAYS_ALLOW = _instruction(_RETURN, _ALLOW)


def _stop_if(tests: Sequence[Test]) -> bytes:
    return _if_any(tests, _STOP, _ALWAYS_ALLOW)


def _on_descriptors(name: str, descriptors: Sequence[int], commands: Sequence[int] = ()) -> bytes:
    """`commands` are values of the second argument that stop it on any descriptor."""
    indexes = syscalls.DESCRIPTOR_ARGUMENTS.get(name, (0,))
    tests = [(index, _IF_EQUAL, number) for index in indexes for number in descriptors]
    tests += [(1, _IF_EQUAL, command) for command in commands]
    # A jump spans at most 255 instructions.
    return _ALWAYS_STOP if len(tests) > 80 else _stop_if(tests)


def _assemble(machine: str, table: syscalls.Table, rules: dict[str, bytes], unknown: int) -> bytes:
    architecture = syscalls.AUDIT_ARCHITECTURES[syscalls.MACHINES.index(machine)]
    program = [
        _instruction(_LOAD, _ARCHITECTURE),
        _instruction(_IF_EQUAL, architecture, 1, 0),
        _instruction(_RETURN, unknown),
        _instruction(_LOAD, _NUMBER),
        _instruction(_IF_ABOVE, syscalls.LAST_KNOWN, 0, 1),
        _instruction(_RETURN, unknown),
    ]
    for name, number in syscalls.numbers(table, machine).items():
        rule = rules.get(name, _ALWAYS_STOP)
        program += [_instruction(_IF_EQUAL, number, 0, len(rule) // 8), rule]
    return b"".join([*program, _ALWAYS_ALLOW])


def renames_filter(machine: str) -> bytes:
    return _assemble(machine, syscalls.RENAMES, {}, _ALLOW)


def observing_filter(machine: str, inherited: Sequence[int], terminals: Sequence[int]) -> bytes:
    """Stops at any use of the `inherited` descriptors, and at reads of the `terminals`."""
    table = {
        **syscalls.FILES,
        **syscalls.SOCKETS,
        **syscalls.PROCESSES,
        **syscalls.UNFOLLOWED,
        **syscalls.REFUSED,
        **syscalls.NESTING_PROBE,
        **syscalls.DUPLICATES,
        "flock": syscalls.TRANSFERS["flock"],
    }
    probe = [(0, _IF_EQUAL, nesting.PROBE_PID)]
    wishes = [(0, _IF_EQUAL, nesting.DECLARED), (0, _IF_EQUAL, nesting.EXEMPT)]
    ioctls = (*ATTRIBUTE_IOCTLS, WIDTH_IOCTL) if terminals else ATTRIBUTE_IOCTLS
    # pytest copies these a dozen times a test. Whether one is closed is an input in any case, and
    # one that is itself a copy of an inherited stream has its process stepped.
    own = [(0, _IF_EQUAL, n) for n in LOW_DESCRIPTORS if n not in (*inherited, *terminals)]
    rules = {
        "readlink": _if_any([(5, _IF_EQUAL, QUIET_MARK)], _ALLOW, _ALWAYS_STOP),
        "clone": _stop_if([(0, _IF_ANY_BIT, _CLONE_UNTRACED)]),
        "ioctl": _on_descriptors("ioctl", inherited, ioctls),
        "fcntl": _on_descriptors("fcntl", (), DUPLICATING_FCNTLS + LOCKING_FCNTLS),
        **dict.fromkeys(("dup2", "dup3"), _if_any(own, _ALLOW, _ALWAYS_STOP)),
        "flock": _ALWAYS_STOP,
        "tkill": _stop_if([(1, _IF_EQUAL, _SIGKILL)]),
        "tgkill": _stop_if([(2, _IF_EQUAL, _SIGKILL)]),
        "io_uring_setup": _instruction(_RETURN, _FAIL | errno.ENOSYS),
        "getpgid": _if_any(probe, _FAIL | nesting.PROBE_ANSWER, _stop_if(wishes)),
        "sendto": _stop_if(
            [(5, _IF_ABOVE, 0), *((0, _IF_EQUAL, number) for number in inherited[:40])]
        ),
    }
    if inherited or terminals:
        table |= syscalls.READS
        rules |= {name: _on_descriptors(name, [*inherited, *terminals]) for name in syscalls.READS}
    if inherited:
        by_descriptor = syscalls.TRANSFERS | syscalls.QUESTIONS
        rules |= {name: _on_descriptors(name, inherited) for name in by_descriptor.keys() - table}
        table |= by_descriptor | syscalls.WAITS
    return _assemble(machine, table, rules, _STOP)


def subtask_filter(machine: str, descriptors: Sequence[int]) -> bytes:
    """Goes on top of the observing one. It stops at uses of these descriptors, copies and locks."""
    table = syscalls.READS | syscalls.TRANSFERS | syscalls.QUESTIONS
    table["sendto"] = syscalls.SOCKETS["sendto"]
    rules = {name: _on_descriptors(name, descriptors) for name in table}
    commands = DUPLICATING_FCNTLS + LOCKING_FCNTLS
    rules["fcntl"] = _stop_if([(1, _IF_EQUAL, command) for command in commands])
    rules["flock"] = _ALWAYS_STOP
    return _assemble(machine, table | syscalls.WAITS | syscalls.DUPLICATES, rules, _ALLOW)


def install(program: bytes) -> None:
    """Filter this process and all that it starts."""
    instructions = ctypes.create_string_buffer(program)
    header = (ctypes.c_ulong * 2)(len(program) // 8, ctypes.addressof(instructions))
    try:
        kernel.prctl(kernel.PR_SET_SECCOMP, 2, ctypes.addressof(header))
    except PermissionError:
        kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
        kernel.prctl(kernel.PR_SET_SECCOMP, 2, ctypes.addressof(header))
