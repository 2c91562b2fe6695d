"""Hands files to bashkit. It takes a file system only as C functions, in version 1 of its ABI."""

from __future__ import annotations

import ctypes
import errno
import itertools
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, c_bool, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from os import stat_result
from typing import Any

from snapcache.sandbox.providers.shell.files import ShellFiles

_NAME = b"bashkit.FileSystem.v1"
# Any other is 0.
_ERROR_KINDS = {
    errno.ENOENT: 1,
    errno.EEXIST: 2,
    errno.EACCES: 3,
    errno.EINVAL: 4,
    errno.EISDIR: 5,
    errno.ENOTDIR: 6,
    errno.ENOTEMPTY: 7,
}
_FILE_KINDS = {stat.S_IFDIR: 1, stat.S_IFLNK: 2, stat.S_IFIFO: 3}


class _Slice(ctypes.Structure):
    _fields_ = (("address", c_void_p), ("length", c_size_t))


class _Error(ctypes.Structure):
    _fields_ = (("kind", c_uint32), ("message", _Slice))


class _Time(ctypes.Structure):
    _fields_ = (("seconds", c_int64), ("nanoseconds", c_uint32))


class _Status(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_uint8),
        ("size", c_uint64),
        ("mode", c_uint32),
        ("modified", _Time),
        ("created", _Time),
    )


class _Entry(ctypes.Structure):
    _fields_ = (("name", _Slice), ("status", _Status))


class _Handle(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("reserved", c_uint32),
        ("instance", c_void_p),
        ("retain", c_void_p),
        ("release", c_void_p),
        ("functions", c_void_p),
    )


# The functions outlive every command, and find its files by number. A call that comes late fails.
_numbers = itertools.count(1)
_open: dict[int, tuple[ShellFiles, Callable[[BaseException], None]]] = {}
# By address, the memory that bashkit has been shown and has not yet given back.
_lent: dict[int, object] = {}


@contextmanager
def capsule_of(files: ShellFiles, on_fault: Callable[[BaseException], None]) -> Iterator[object]:
    """An exception can't pass through C. Any but an OSError goes to `on_fault`."""
    number = next(_numbers)
    handle = _Handle(1, 0, number, _NOTHING, _NOTHING, ctypes.addressof(_TABLE))
    _open[number] = (files, on_fault)
    try:
        yield _new_capsule(ctypes.addressof(handle), _NAME, None)
    finally:
        del _open[number]


def _lend(data: bytes) -> _Slice:
    buffer = ctypes.create_string_buffer(data)
    _lent[ctypes.addressof(buffer)] = buffer
    return _Slice(ctypes.addressof(buffer), len(data))


def _lend_entries(entries: list[tuple[bytes, stat_result]]) -> _Slice:
    names = ctypes.create_string_buffer(b"".join(name for name, _ in entries))
    array, address = (_Entry * (len(entries) + 1))(), ctypes.addressof(names)
    for index, (name, status) in enumerate(entries):
        array[index] = _Entry(_Slice(address, len(name)), _status(status))
        address += len(name)
    _lent[ctypes.addressof(array)] = (array, names)
    return _Slice(ctypes.addressof(array), len(entries))


def _take_back(_number: int, lent: _Slice) -> None:
    _lent.pop(lent.address, None)


def _status(status: stat_result) -> _Status:
    kind, time = _FILE_KINDS.get(stat.S_IFMT(status.st_mode), 0), divmod(status.st_mtime_ns, 10**9)
    return _Status(kind, status.st_size, stat.S_IMODE(status.st_mode), time, time)


def _function(act: Callable[..., object], *takes: Any, gives: Any = None) -> Any:
    """In C it takes the number, `takes`, a place for what it `gives` and a place for an error."""

    def call(number: int, *given: Any) -> int:
        opened = _open.get(number)
        if not opened or opened[0].is_closed:
            return 1
        files, on_fault = opened
        try:
            result = act(files, *map(_plain, given[: len(takes)]))
            if gives:
                given[-2][0] = result
        except OSError as error:
            message = (error.strerror or str(error)).encode()
            given[-1][0] = _Error(_ERROR_KINDS.get(error.errno or 0, 0), _lend(message))
            return 1
        except BaseException as error:
            on_fault(error)
            return 1
        return 0

    places = [POINTER(kind) for kind in (gives, _Error) if kind]
    return CFUNCTYPE(c_uint32, c_void_p, *takes, *places)(call)


def _plain(value: object) -> object:
    return ctypes.string_at(value.address, value.length) if isinstance(value, _Slice) else value


# In the order of the ABI's table.
_FUNCTIONS = (
    _function(lambda files, path: _lend(files.read(path)), _Slice, gives=_Slice),
    _function(lambda files, path, data: files.write(path, data, append=False), _Slice, _Slice),
    _function(lambda files, path, data: files.write(path, data, append=True), _Slice, _Slice),
    _function(ShellFiles.mkdir, _Slice, c_bool),
    _function(ShellFiles.remove, _Slice, c_bool),
    _function(lambda files, path: _status(files.lstat(path)), _Slice, gives=_Status),
    _function(lambda files, path: _lend_entries(files.entries(path)), _Slice, gives=_Slice),
    _function(ShellFiles.exists, _Slice, gives=c_bool),
    _function(ShellFiles.rename, _Slice, _Slice),
    _function(ShellFiles.copy, _Slice, _Slice),
    _function(ShellFiles.symlink, _Slice, _Slice),
    _function(lambda files, path: _lend(files.readlink(path)), _Slice, gives=_Slice),
    _function(ShellFiles.chmod, _Slice, c_uint32),
    *[CFUNCTYPE(None, c_void_p, _Slice)(_take_back)] * 2,
)
_TABLE = (c_void_p * len(_FUNCTIONS))(*(ctypes.cast(one, c_void_p) for one in _FUNCTIONS))
# For `retain` and `release`. bashkit may call them while Python exits, so they can't be Python's.
_NOTHING = ctypes.cast(ctypes.CDLL(None).labs, c_void_p)
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
