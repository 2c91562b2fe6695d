"""From the bytes of a `.wasm` or `.wat` file to a binary module."""

from __future__ import annotations

import codecs
import re

import wasmtime

from snapcache.wasm.errors import InvalidModuleError, quoted
from snapcache.wasm.interface import MAGIC
from snapcache.wasm.limits import MAX_MODULE_SIZE, MAX_TEXT_SIZE, format_size

_NEITHER = "it is neither binary wasm nor the text format"


def to_binary(source: bytes) -> bytes:
    is_binary = source.startswith(MAGIC)
    if len(source) > (limit := MAX_MODULE_SIZE if is_binary else MAX_TEXT_SIZE):
        raise InvalidModuleError(f"it is larger than {format_size(limit)}")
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
    try:
        return bytes(wasmtime.wat2wasm(text))
    except wasmtime.WasmtimeError as error:
        message = str(error)
        place = re.search(r"<anon>:(\d+):(\d+)", message)
        where = f"line {place[1]}, column {place[2]}: " if place else ""
        raise InvalidModuleError(where + quoted(message.partition("\n")[0])) from None
