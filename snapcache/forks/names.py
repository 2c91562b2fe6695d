"""The names of forks and snapshots."""

from __future__ import annotations

from collections.abc import Iterable

from snapcache.errors import UsageError

MAX_NAME_BYTES = 200


def checked_name(name: str, what: str) -> bytes:
    """A name is a file's name too, and must not read as an option or a path."""
    is_plain = name[:1].isalnum() and all(letter.isalnum() or letter in "._-+@:" for letter in name)
    if not is_plain or len(name.encode()) > MAX_NAME_BYTES:
        raise UsageError(
            f"{name[:80]!r} can't name a {what}; use up to {MAX_NAME_BYTES} letters, digits and "
            "._-+@: and begin with a letter or a digit"
        )
    return name.encode()


def unknown_name(name: str, what: str, known: Iterable[str], command: str) -> UsageError:
    from difflib import get_close_matches

    close = get_close_matches(name, list(known), 1)
    hint = f"did you mean `{close[0]}`?" if close else f"see `snapcache {command} list`"
    return UsageError(f"there is no {what} `{name}`; {hint}")
