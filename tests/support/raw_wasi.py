"""Modules that make WASI calls with no libc in between, for us and for wasmtime's own WASI."""

import struct

import wasmtime

from snapcache.wasm.folder_source import FolderSource
from snapcache.wasm.grants import Grant
from snapcache.wasm.programs import run_program
from snapcache.wasm.wasi.abi import _PARAMETERS, Errno

# As an argument: the address of the call's result, and that of a vector for one byte.
RESULT, VECTOR = object(), 16
_TEXTS, _RESULTS, _SLOT = 64, 8192, 72
_TYPES = {"i": "i32", "I": "i64"}


def module_of(calls):
    """A call is a name and its arguments, where a string stands for its address and its size."""
    lines, texts = [], ""
    for index, (name, *arguments) in enumerate(calls):
        slot, numbers = _RESULTS + index * _SLOT, []
        for argument in arguments:
            if isinstance(argument, str):
                numbers += [_TEXTS + len(texts), len(argument)]
                texts += argument
            else:
                numbers.append(slot + 8 if argument is RESULT else argument)
        pairs = zip(_PARAMETERS[name], numbers, strict=True)
        constants = " ".join(f"({_TYPES[letter]}.const {number})" for letter, number in pairs)
        lines.append(f"(i32.store (i32.const {slot}) (call ${name} {constants}))")
    imports = [
        f'(import "wasi_snapshot_preview1" "{name}" (func ${name} '
        f"(param {' '.join(map(_TYPES.get, _PARAMETERS[name]))}) (result i32)))"
        for name in sorted({"fd_write", *(name for name, *_ in calls)})
    ]
    vectors = struct.pack("<II8xII", _RESULTS, len(calls) * _SLOT, 32, 1)
    escaped = "".join(f"\\{byte:02x}" for byte in vectors)
    return f"""(module {" ".join(imports)} (memory (export "memory") 1)
        (data (i32.const 0) "{escaped}") (data (i32.const {_TEXTS}) "{texts}")
        (func (export "_start") {" ".join(lines)}
            (drop (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"""


def ours(calls, folder=None, *, writable=True):
    """The name of each call's errno, or "" for none, with the bytes of its result."""
    module, printed = module_of(calls).encode(), []
    if folder is None:
        run_program(module, [b"raw"], stdout=printed.append)
    else:
        with FolderSource(bytes(folder)) as source:
            grants = [Grant(b"/", source, writable)]
            run_program(module, [b"raw"], grants=grants, stdout=printed.append)
    return _answers(b"".join(printed))


def wasmtimes(calls, folder):
    """The same from wasmtime, which changes the folder."""
    engine, config, log = wasmtime.Engine(), wasmtime.WasiConfig(), folder.with_name("stdout")
    config.preopen_dir(str(folder), "/")
    config.stdout_file = str(log)
    with wasmtime.Store(engine) as store:
        store.set_wasi(config)
        linker = wasmtime.Linker(engine)
        linker.define_wasi()
        instance = linker.instantiate(store, wasmtime.Module(engine, module_of(calls)))
        instance.exports(store)["_start"](store)
    return _answers(log.read_bytes())


def _answers(printed):
    slots = struct.iter_unpack("<I4x64s", printed)
    return [(Errno(errno).name if errno else "", result) for errno, result in slots]
