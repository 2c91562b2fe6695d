"""Names the limit behind an error, and the way to raise it."""

from __future__ import annotations

import errno
import os

_REMEDIES = {
    errno.EMFILE: "raise `ulimit -n`",
    errno.EAGAIN: "raise `ulimit -u`, or the container's limit on processes",
    errno.ENOMEM: "raise `ulimit -v`, or the container's memory",
}
# How the loader, and Python's threads, say that they ran short.
_SHORTAGES = {
    "failed to map segment": errno.ENOMEM,
    "annot allocate memory": errno.ENOMEM,
    "cannot map zero-fill pages": errno.ENOMEM,
    "Too many open files": errno.EMFILE,
    "can't start new thread": errno.EAGAIN,
}


def shortage_behind(error: BaseException) -> str:
    """In words, with the remedy. Empty if the error is about something else."""
    number = errno.ENOMEM if isinstance(error, MemoryError) else getattr(error, "errno", None)
    if number is None:
        number = next((code for words, code in _SHORTAGES.items() if words in str(error)), 0)
    return f"{os.strerror(number).lower()}; {_REMEDIES[number]}" if number in _REMEDIES else ""
