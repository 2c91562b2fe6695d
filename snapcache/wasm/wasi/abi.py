"""The numbers and signatures of WASI preview 1."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum

from snapcache.wasm.grants import FILE, FOLDER, LINK
from snapcache.wasm.imports import WASI, HostFunction
from snapcache.wasm.interface import Signature

# 2000-01-01 UTC: the time of every input, and where the clock starts. Zip can't store 1970.
START_OF_TIME_NS = 946_684_800 * 10**9
# The most that is copied between two looks at the timeout.
PIECE_SIZE = 1 << 20

UNKNOWN_TYPE = 0
FILE_TYPES = {FOLDER: 3, FILE: 4, LINK: 7}
FLAG_APPEND, ALL_FLAGS = 1, 0b11111


class Errno(IntEnum):
    BADF = 8
    BUSY = 10
    EXIST = 20
    INVAL = 28
    ISDIR = 31
    LOOP = 32
    MFILE = 33
    NAMETOOLONG = 37
    NOENT = 44
    NOMEM = 48
    NOTDIR = 54
    NOTEMPTY = 55
    NOTSOCK = 57
    NOTSUP = 58
    PERM = 63
    ROFS = 69
    SPIPE = 70
    XDEV = 75
    NOTCAPABLE = 76


class RefusedError(Exception):
    """A call fails, and the guest goes on."""

    def __init__(self, errno: Errno) -> None:
        self.errno = errno


# `i` is an i32 and `I` an i64. All but proc_exit return an errno.
_PARAMETERS = {
    "args_get": "ii",
    "args_sizes_get": "ii",
    "clock_res_get": "ii",
    "clock_time_get": "iIi",
    "environ_get": "ii",
    "environ_sizes_get": "ii",
    "fd_advise": "iIIi",
    "fd_allocate": "iII",
    "fd_close": "i",
    "fd_datasync": "i",
    "fd_fdstat_get": "ii",
    "fd_fdstat_set_flags": "ii",
    "fd_fdstat_set_rights": "iII",
    "fd_filestat_get": "ii",
    "fd_filestat_set_size": "iI",
    "fd_filestat_set_times": "iIIi",
    "fd_pread": "iiiIi",
    "fd_prestat_dir_name": "iii",
    "fd_prestat_get": "ii",
    "fd_pwrite": "iiiIi",
    "fd_read": "iiii",
    "fd_readdir": "iiiIi",
    "fd_renumber": "ii",
    "fd_seek": "iIii",
    "fd_sync": "i",
    "fd_tell": "ii",
    "fd_write": "iiii",
    "path_create_directory": "iii",
    "path_filestat_get": "iiiii",
    "path_filestat_set_times": "iiiiIIi",
    "path_link": "iiiiiii",
    "path_open": "iiiiiIIii",
    "path_readlink": "iiiiii",
    "path_remove_directory": "iii",
    "path_rename": "iiiiii",
    "path_symlink": "iiiii",
    "path_unlink_file": "iii",
    "poll_oneoff": "iiii",
    "proc_exit": "i",
    "random_get": "ii",
    "sched_yield": "",
    "sock_accept": "iii",
    "sock_recv": "iiiiii",
    "sock_send": "iiiii",
    "sock_shutdown": "ii",
}
# Runtimes import this whether or not they use it.
_UNSUPPORTED = {"proc_raise": "i"}


def host_functions(*providers: object) -> dict[tuple[str, str], HostFunction]:
    """Each call is served by the provider that has a method of its name."""
    functions = {}
    for name, letters in (_PARAMETERS | _UNSUPPORTED).items():
        parameters = tuple("i32" if letter == "i" else "i64" for letter in letters)
        signature = Signature(parameters, () if name == "proc_exit" else ("i32",))
        if name in _UNSUPPORTED:
            functions[WASI, name] = HostFunction(signature, lambda *_: Errno.NOTSUP)
        else:
            (method,) = (getattr(each, name) for each in providers if hasattr(each, name))
            functions[WASI, name] = HostFunction(signature, _returning_errno(method))
    return functions


def _returning_errno(method: Callable[..., None]) -> Callable[..., int]:
    def call(*arguments: int) -> int:
        try:
            method(*arguments)
        except RefusedError as refusal:
            return refusal.errno
        return 0

    return call
