"""What a log-in by a vendor's library gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class Grant(NamedTuple):
    """It stays in memory, and may pass from a child to its parent."""

    # Under the names that obstore wants from a credential provider.
    secrets: Mapping[str, str | None]
    # In seconds since 1970.
    expires: float
    # What an AWS profile says of the bucket, as the variables that would say the same.
    variables: Mapping[str, str] = {}

    def __repr__(self) -> str:
        return "Grant(...)"
