"""What a binary module imports and exports, read before it is compiled.

wasmtime can tell this too, but only after compiling, and its C API aborts the whole process when
it is asked about a `v128` or a typed reference. Validation is still left to wasmtime.
"""

from __future__ import annotations

from typing import NamedTuple

from snapcache.wasm.errors import InvalidModuleError
from snapcache_store.packing import pack, unpack

MAGIC = b"\0asm"
_VERSION = b"\x01\0\0\0"
_COMPONENT_LAYER = b"\x01\0"
_TYPES, _IMPORTS, _FUNCTIONS, _EXPORTS, _START = 1, 2, 3, 7, 8
_FUNCTION_KIND = 0
_FUNCTION_TYPE = 0x60
_GC_TYPES = (0x4E, 0x4F, 0x50, 0x5E, 0x5F)
_TYPED_REFERENCES = (0x63, 0x64)
_VALUE_TYPES = {0x7F: "i32", 0x7E: "i64", 0x7D: "f32", 0x7C: "f64", 0x7B: "v128"}
# Both bound the time spent here. esbuild has 12 sections, and none of those read reaches 9 KiB.
_MAX_SECTIONS = 10_000
_MAX_SECTION_SIZE = 4 << 20


class Signature(NamedTuple):
    parameters: tuple[str, ...]
    results: tuple[str, ...]

    def __str__(self) -> str:
        return f"({', '.join(self.parameters)}) -> ({', '.join(self.results)})"


class Import(NamedTuple):
    module: str
    name: str
    signature: Signature | None  # None for what is no function


class Interface(NamedTuple):
    """It ends at the first import that is no function, because none is ever granted."""

    imports: list[Import]
    functions: dict[str, Signature]
    has_start: bool = False


def read_interface(binary: bytes) -> Interface:
    if binary[6:8] == _COMPONENT_LAYER:
        raise InvalidModuleError("it is a component; build a core module, for wasm32-wasip1")
    if binary[4:8] != _VERSION:
        raise InvalidModuleError("its header does not name version 1 of wasm")
    try:
        return _read_sections(_find_sections(binary))
    except (IndexError, UnicodeDecodeError):
        raise InvalidModuleError("it is cut short or damaged; build or fetch it again") from None


def pack_interface(interface: Interface) -> bytes:
    """Of a module that was compiled, so that all its imports are functions."""
    return pack((interface.imports, list(interface.functions.items()), interface.has_start))


def unpack_interface(data: bytes) -> Interface:
    imports, functions, has_start = unpack(data)
    return Interface(
        [Import(module, name, Signature(*signature)) for module, name, signature in imports],
        {name: Signature(*signature) for name, signature in functions},
        has_start,
    )


class _Reader:
    """Raises IndexError past the end."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._offset = 0

    @property
    def at_end(self) -> bool:
        return self._offset == len(self._data)

    def byte(self) -> int:
        self._offset += 1
        return self._data[self._offset - 1]

    def number(self) -> int:
        value = 0
        for shift in range(0, 35, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise IndexError

    def sized(self) -> memoryview:
        size = self.number()
        start, self._offset = self._offset, self._offset + size
        if self._offset > len(self._data):
            raise IndexError
        return self._data[start : self._offset]

    def name(self) -> str:
        return str(self.sized(), "utf-8")

    def items(self) -> range:
        return range(self.number())

    def value_type(self) -> str:
        code = self.byte()
        if code in _TYPED_REFERENCES:
            self.number()
        return _VALUE_TYPES.get(code, "ref")

    def signature(self) -> Signature:
        form = self.byte()
        if form in _GC_TYPES:
            raise InvalidModuleError("it uses garbage-collected types, which are not supported")
        if form != _FUNCTION_TYPE:
            raise IndexError
        parameters = tuple(self.value_type() for _ in self.items())
        return Signature(parameters, tuple(self.value_type() for _ in self.items()))


def _find_sections(binary: bytes) -> dict[int, _Reader]:
    empty = memoryview(b"\0")
    sections = {kind: _Reader(empty) for kind in (_TYPES, _IMPORTS, _FUNCTIONS, _EXPORTS)}
    reader = _Reader(memoryview(binary)[8:])
    for _ in range(_MAX_SECTIONS):
        if reader.at_end:
            return sections
        kind, content = reader.byte(), reader.sized()
        if kind in sections or kind == _START:
            if len(content) > _MAX_SECTION_SIZE:
                raise InvalidModuleError("its types, imports or exports take more than 4 MiB")
            sections[kind] = _Reader(content)
    raise InvalidModuleError(f"it has {_MAX_SECTIONS:,} sections or more")


def _read_sections(sections: dict[int, _Reader]) -> Interface:
    reader = sections[_TYPES]
    types = [reader.signature() for _ in reader.items()]

    interface = Interface([], {}, has_start=_START in sections)
    by_index = []
    reader = sections[_IMPORTS]
    for _ in reader.items():
        module, name = reader.name(), reader.name()
        if reader.byte() != _FUNCTION_KIND:
            interface.imports.append(Import(module, name, None))
            return interface
        by_index.append(types[reader.number()])
        interface.imports.append(Import(module, name, by_index[-1]))

    reader = sections[_FUNCTIONS]
    by_index += [types[reader.number()] for _ in reader.items()]

    reader = sections[_EXPORTS]
    for _ in reader.items():
        name, kind, index = reader.name(), reader.byte(), reader.number()
        if kind == _FUNCTION_KIND:
            interface.functions[name] = by_index[index]
    return interface
