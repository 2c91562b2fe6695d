"""The local cache of machine code: one file a module, which ends in a checksum.

wasmtime runs whatever it is asked to load, so a file is loaded only if it is the user's own, and
its checksum covers both its content and the name that it was saved under.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable

import wasmtime
from blake3 import blake3

from snapcache.wasm.limits import ENGINE
from snapcache_store.digest import DIGEST_SIZE
from snapcache_store.files import remove_tree, write_all

_READ_SIZE = 256 << 10


def load_module(
    engine: wasmtime.Engine, binary: bytes, folder: bytes | None, on_wait: Callable[[], None]
) -> wasmtime.Module:
    """A cache that is damaged or can't be written costs only a compilation."""
    name = _file_name(binary)
    if folder is not None and (module := _load(engine, folder, name)):
        return module

    from snapcache.wasm.compiler import compile_binary

    code = compile_binary(binary, on_wait)
    if folder is not None:
        _save(folder, name, code)
    return wasmtime.Module.deserialize(engine, code)


def _file_name(binary: bytes) -> bytes:
    hasher = blake3(repr((ENGINE, _wasmtime_release(), os.uname().machine)).encode())
    return hasher.update(binary).hexdigest().encode()


def _wasmtime_release() -> list[str]:
    """A patch release may mend its code generator. importlib.metadata takes 25 ms to say this."""
    try:
        names = os.listdir(os.path.dirname(wasmtime.__path__[0]))
    except OSError:
        return []
    return sorted(name for name in names if name.startswith("wasmtime-"))


def _load(engine: wasmtime.Engine, folder: bytes, name: bytes) -> wasmtime.Module | None:
    try:
        descriptor = os.open(folder + b"/" + name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        if not _is_sound(descriptor, name):
            return None
        try:
            os.utime(descriptor)  # gc evicts the least recently used.
        except OSError:
            pass
        # By descriptor, so that what is mapped is the very file that was checked.
        module: wasmtime.Module = wasmtime.Module.deserialize_file(engine, f"/dev/fd/{descriptor}")
        return module
    except (OSError, wasmtime.WasmtimeError):
        return None
    finally:
        os.close(descriptor)


def _is_sound(descriptor: int, name: bytes) -> bool:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        return False
    size = status.st_size - DIGEST_SIZE
    hasher = blake3(name)
    piece = memoryview(bytearray(_READ_SIZE))
    for offset in range(0, size, _READ_SIZE):
        hasher.update(piece[: os.preadv(descriptor, [piece[: size - offset]], offset)])
    return size > 0 and hasher.digest() == os.pread(descriptor, DIGEST_SIZE, size)


def _save(folder: bytes, name: bytes, code: bytes) -> None:
    partial = b"%s/%s.%s.partial" % (folder, name, os.urandom(6).hex().encode())
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            write_all(descriptor, code)
            write_all(descriptor, blake3(name).update(code).digest())
            os.rename(partial, folder + b"/" + name)
        finally:
            os.close(descriptor)
            remove_tree(partial)
    except OSError:
        pass
