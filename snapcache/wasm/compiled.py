"""The local cache of machine code, one file a module.

A file holds wasmtime's code, the module's interface, the size of that, and a checksum. wasmtime
runs whatever it is asked to load, so a file is loaded only if it is the user's own, and the
checksum covers the file's name too. A cache that is damaged or can't be written costs only a
compilation.
"""

from __future__ import annotations

import mmap
import os
import stat

import wasmtime
from blake3 import blake3

from snapcache.wasm.interface import Interface, pack_interface, unpack_interface
from snapcache.wasm.limits import ENGINE
from snapcache_store.digest import DIGEST_SIZE, Digest
from snapcache_store.files import remove_tree, write_all

_SIZE_FIELD = 8
_TRAILER = _SIZE_FIELD + DIGEST_SIZE


def load_compiled(
    engine: wasmtime.Engine, folder: bytes, source: Digest
) -> tuple[wasmtime.Module, Interface] | None:
    name = _file_name(source)
    try:
        descriptor = os.open(folder + b"/" + name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        if (interface := _checked_interface(descriptor, name)) is None:
            return None
        try:
            os.utime(descriptor)  # gc evicts the least recently used.
        except OSError:
            pass
        # By descriptor, so that what is mapped is the very file that was checked.
        return wasmtime.Module.deserialize_file(engine, f"/dev/fd/{descriptor}"), interface
    except (OSError, wasmtime.WasmtimeError):
        return None
    finally:
        os.close(descriptor)


def save_compiled(folder: bytes, source: Digest, code: bytes, interface: Interface) -> None:
    name = _file_name(source)
    packed = pack_interface(interface)
    packed += len(packed).to_bytes(_SIZE_FIELD, "little")
    partial = b"%s/%s.%s.partial" % (folder, name, os.urandom(6).hex().encode())
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            write_all(descriptor, code)
            write_all(descriptor, packed + blake3(code).update(packed + name).digest())
            os.rename(partial, folder + b"/" + name)
        finally:
            os.close(descriptor)
            remove_tree(partial)
    except OSError:
        pass


def _file_name(source: Digest) -> bytes:
    settings = (ENGINE, _wasmtime_release(), os.uname().machine)
    return blake3(source + repr(settings).encode()).hexdigest().encode()


def _wasmtime_release() -> list[str]:
    """A patch release may mend its code generator. importlib.metadata is slow to say this."""
    try:
        names = os.listdir(os.path.dirname(wasmtime.__path__[0]))
    except OSError:
        return []
    return sorted(name for name in names if name.startswith("wasmtime-"))


def _checked_interface(descriptor: int, name: bytes) -> Interface | None:
    status = os.fstat(descriptor)
    is_own = status.st_uid == os.geteuid() and not status.st_mode & 0o022
    if not (stat.S_ISREG(status.st_mode) and is_own and status.st_size > _TRAILER):
        return None
    # Mapping is safe, and twice as fast as reading: a file here is replaced, never rewritten.
    with mmap.mmap(descriptor, 0, prot=mmap.PROT_READ) as data, memoryview(data) as view:
        if blake3(view[:-DIGEST_SIZE]).update(name).digest() != data[-DIGEST_SIZE:]:
            return None
        size = int.from_bytes(data[-_TRAILER:-DIGEST_SIZE], "little")
        return unpack_interface(data[-_TRAILER - size : -_TRAILER])
