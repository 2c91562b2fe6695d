"""The numbers that cross a function call."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from snapcache.wasm.errors import ExportError, quoted
from snapcache.wasm.interface import Signature

_INTEGER_BITS = {"i32": 32, "i64": 64}
_NUMBER_TYPES = {"i32", "i64", "f32", "f64"}
_F32_DIGITS = 9


def convert_arguments(
    name: str, signature: Signature, arguments: Sequence[int | float | str]
) -> list[int | float]:
    if not _NUMBER_TYPES.issuperset(signature.parameters + signature.results):
        raise ExportError(name, f"has the type {signature}; only numbers can be passed")
    if len(arguments) != len(signature.parameters):
        raise ExportError(
            name,
            f"has the type {signature}: it takes {len(signature.parameters)} "
            f"argument{'' if len(signature.parameters) == 1 else 's'}, not {len(arguments)}",
        )
    converted = []
    for position, (kind, given) in enumerate(zip(signature.parameters, arguments, strict=True), 1):
        try:
            converted.append(_convert(kind, given))
        except (ValueError, TypeError, OverflowError):
            shown = f" ('{quoted(given)}')" if isinstance(given, str) else ""
            raise ExportError(
                name, f"has the type {signature}: argument {position}{shown} is no {kind}"
            ) from None
    return converted


def format_value(kind: str, value: int | float) -> str:
    """The shortest text that reads back as the same value."""
    if kind == "f32" and math.isfinite(value):
        for digits in range(1, _F32_DIGITS + 1):
            short = float(f"{value:.{digits}g}")
            try:
                if _to_f32(short) == value:
                    return repr(short)
            except OverflowError:
                pass  # Rounded up past the largest f32.
    return repr(value)


def _convert(kind: str, given: int | float | str) -> int | float:
    if kind not in _INTEGER_BITS:
        return _to_f32(float(given)) if kind == "f32" else float(given)
    if isinstance(given, str):
        given = int(given, 0 if given.lstrip("+-")[1:2].isalpha() else 10)
    half = 1 << _INTEGER_BITS[kind] - 1
    # wasm integers have no sign, so both readings are taken.
    if not isinstance(given, int) or not -half <= given < 2 * half:
        raise ValueError
    return given - 2 * half if given >= half else given


def _to_f32(value: float) -> float:
    return float(struct.unpack("<f", struct.pack("<f", value))[0])
