"""What the kernel reads on its own to start a program."""

from __future__ import annotations

import os
import struct

_PT_INTERP = 3
_SHEBANG_LIMIT = 256


def interpreter_of(path: bytes) -> bytes | None:
    """A script's `#!` program, or a 64-bit ELF file's loader. Raises OSError if unreadable."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        head = os.pread(descriptor, _SHEBANG_LIMIT, 0)
        if head[:2] == b"#!":
            line = head[2:].partition(b"\n")[0].partition(b"\0")[0]
            return line.replace(b"\t", b" ").strip(b" ").partition(b" ")[0] or None
        if head[:6] != b"\x7fELF\x02\x01" or len(head) < 64:
            return None
        table_offset, entry_size, count = struct.unpack_from("<32xQ14xHH", head)
        if entry_size != 56 or table_offset >= 1 << 62:
            return None
        table = os.pread(descriptor, entry_size * count, table_offset)
        for start in range(0, len(table) - entry_size + 1, entry_size):
            kind, offset = struct.unpack_from("<I4xQ", table, start)
            if kind == _PT_INTERP and offset < 1 << 62:
                return os.pread(descriptor, 4096, offset).partition(b"\0")[0]
        return None
    finally:
        os.close(descriptor)
