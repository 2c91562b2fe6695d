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
import threading
import weakref
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING

from blake3 import blake3

from snapcache.version import __version__
from snapcache.wasm.interface import Interface, pack_interface, unpack_interface
from snapcache_store.digest import DIGEST_SIZE, Digest
from snapcache_store.files import inherit_owner, make_folders, partial_name, remove_tree, write_all

if TYPE_CHECKING:
    import wasmtime

_SIZE_FIELD = 8
_TRAILER = _SIZE_FIELD + DIGEST_SIZE


class CompiledCode:
    """Making one starts its check on another thread, and needs no wasmtime.

    For a big module the check takes about as long as importing wasmtime, so the two can overlap.
    """

    def __init__(self, folder: bytes, source: Digest) -> None:
        self._name = _file_name(source)
        self._interface: Interface | None = None
        self._checker: threading.Thread | None = None
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            self._descriptor = os.open(folder + b"/" + self._name, flags)
        except OSError:
            return
        weakref.finalize(self, os.close, self._descriptor)
        status = os.fstat(self._descriptor)
        is_own = status.st_uid == os.geteuid() and not status.st_mode & 0o022
        if stat.S_ISREG(status.st_mode) and is_own and status.st_size > _TRAILER:
            try:
                # A file here is replaced and never rewritten, so it can't shrink while mapped.
                data = mmap.mmap(self._descriptor, 0, prot=mmap.PROT_READ)
                self._checker = threading.Thread(target=self._check, args=(data,), daemon=True)
                self._checker.start()
            except (OSError, RuntimeError):
                self._checker = None

    def load(self, engine: wasmtime.Engine) -> tuple[wasmtime.Module, Interface] | None:
        import wasmtime

        if self._checker:
            self._checker.join()
        if self._interface is None:
            return None
        try:
            os.utime(self._descriptor)  # gc evicts the least recently used.
        except OSError:
            pass
        try:
            # By descriptor, so that what is mapped is the very file that was checked.
            path = f"/dev/fd/{self._descriptor}"
            return wasmtime.Module.deserialize_file(engine, path), self._interface
        except wasmtime.WasmtimeError:
            return None

    def _check(self, data: mmap.mmap) -> None:
        with data, memoryview(data) as view:
            if blake3(view[:-DIGEST_SIZE]).update(self._name).digest() == data[-DIGEST_SIZE:]:
                size = int.from_bytes(data[-_TRAILER:-DIGEST_SIZE], "little")
                self._interface = unpack_interface(data[-_TRAILER - size : -_TRAILER])


def save_compiled(folder: bytes, source: Digest, code: bytes, interface: Interface) -> None:
    name = _file_name(source)
    packed = pack_interface(interface)
    packed += len(packed).to_bytes(_SIZE_FIELD, "little")
    partial = partial_name(folder + b"/" + name)
    try:
        make_folders(folder, sync=False)
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            inherit_owner(partial)
            write_all(descriptor, code)
            write_all(descriptor, packed + blake3(code).update(packed + name).digest())
            os.rename(partial, folder + b"/" + name)
        finally:
            os.close(descriptor)
            remove_tree(partial)
    except OSError:
        pass


def _file_name(source: Digest) -> bytes:
    settings = (__version__, _wasmtime_release(), os.uname().machine)
    return blake3(source + repr(settings).encode()).hexdigest().encode()


def _wasmtime_release() -> list[str]:
    """A patch release may mend its code generator. importlib.metadata is slow to say this."""
    spec = PathFinder.find_spec("wasmtime")
    try:
        names = os.listdir(spec.origin.rsplit("/", 2)[0]) if spec and spec.origin else []
    except OSError:
        return []
    return sorted(name for name in names if name.startswith("wasmtime-"))
