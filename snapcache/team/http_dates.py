"""The times that an answer's headers give."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from datetime import UTC
from email.message import Message
from email.utils import parsedate_to_datetime


def retry_delay(headers: Message) -> float:
    """The seconds that Retry-After asks for, as a number or a date; 0 if it makes no sense."""
    text = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text):
        return float(text)
    # By the server's clock, which may differ from ours by more than the delay.
    return max(time_in(text) - (time_in(headers.get("date", "")) or time.time()), 0)


def time_in(header: str) -> float:
    """In seconds since 1970, or 0."""
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(header)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return 0
