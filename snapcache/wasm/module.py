"""From the bytes of a `.wasm` or `.wat` file to a binary module."""

from __future__ import annotations

import codecs
import os
import re

from snapcache.errors import UsageError
from snapcache.wasm.compiled import CompiledCode
from snapcache.wasm.errors import InvalidModuleError, quoted
from snapcache.wasm.interface import MAGIC
from snapcache.wasm.limits import MAX_MODULE_SIZE, MAX_TEXT_SIZE, exact_size
from snapcache_store.digest import Digest

_NEITHER = "it is neither binary wasm nor the text format"


class ModuleFile:
    """A module whose digest is known, so that it is read only if it has to be compiled."""

    def __init__(self, path: bytes, digest: Digest, compiled: bytes) -> None:
        self.path = path
        self.digest = digest
        self.code = CompiledCode(compiled, digest)


def read_module(path: bytes) -> bytes:
    """One byte more than a module may have, so that `to_binary` refuses a larger one."""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_MODULE_SIZE + 1)
    except OSError as error:
        shown = quoted(os.fsdecode(path))
        raise UsageError(f"the module {shown} can't be read ({error.strerror})") from error


def to_binary(source: bytes) -> bytes:
    is_binary = source.startswith(MAGIC)
    if len(source) > (limit := MAX_MODULE_SIZE if is_binary else MAX_TEXT_SIZE):
        raise InvalidModuleError(f"it is larger than {exact_size(limit)}")
    if is_binary:
        return source
    # Editors and shells on Windows save with a byte order mark, some in UTF-16.
    is_wide = source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = source.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidModuleError(_NEITHER) from None
    if not text.lstrip().startswith(("(", ";;")):
        raise InvalidModuleError(_NEITHER)
    import wasmtime  # Late, so that a ModuleFile can be made first; see CompiledCode.

    try:
        return bytes(wasmtime.wat2wasm(text))
    except wasmtime.WasmtimeError as error:
        message = str(error)
        place = re.search(r"<anon>:(\d+):(\d+)", message)
        where = f"line {place[1]}, column {place[2]}: " if place else ""
        raise InvalidModuleError(where + quoted(message.partition("\n")[0])) from None
