"""Sizes, durations and shares, as people type them."""

from __future__ import annotations

import re

_NUMBER = r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})"
_SECONDS = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
}
_LONGEST_SECONDS = 100 * 365 * 86400
_LARGEST_SIZE = 1 << 62


def parse_size(value: object) -> int:
    """`G` and `GiB` are powers of 1024, as for du; `GB` is a power of 1000."""
    match = re.fullmatch(rf"{_NUMBER}\s*(?:([kmgt])(i?b?)|b?|bytes?)", _text(value))
    if match:
        base = 1000 if match[3] == "b" else 1024
        size = int(float(match[1]) * base ** ("kmgt".index(match[2]) + 1 if match[2] else 0))
        if size <= _LARGEST_SIZE:
            return size
    raise ValueError("a size, such as 10G, 10 GB or 512MiB")


def parse_duration(value: object) -> float:
    """In seconds, which is also what a bare number means."""
    text = _text(value)
    terms = re.findall(rf"{_NUMBER}\s*([a-z]*)", text)
    is_whole = re.sub(r"\s", "", text) == "".join(number + unit for number, unit in terms)
    has_units = len(terms) == 1 or all(unit for _, unit in terms)
    if terms and is_whole and has_units and all(unit in _SECONDS for _, unit in terms):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in terms)
        if seconds <= _LONGEST_SECONDS:
            return seconds
    raise ValueError("a duration, such as 90s, 2m, 1h30m or 30d")


def parse_share(value: object) -> float:
    match = re.fullmatch(rf"{_NUMBER}\s*(%?)", _text(value))
    if match and (share := float(match[1]) / (100 if match[2] else 1)) <= 1:
        return share
    raise ValueError("a share between 0 and 1, such as 0.05 or 5%")


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:f}"
    is_typed = isinstance(value, str | int) and not isinstance(value, bool)
    return str(value).strip().lower().replace("_", "") if is_typed else ""
