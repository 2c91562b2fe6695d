"""What the caller lends to one run. None of it can change the guest's result."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NamedTuple


class Host(NamedTuple):
    """Callbacks are called on the guest's thread. What they raise ends the run, and is raised."""

    # The folder for machine code: `Places.compiled`. Without one, every run compiles.
    compiled: bytes | None = None
    # Setting it stops the compiler or the guest with CancelledError.
    cancel: threading.Event | None = None
    # Called often with True while a big module compiles, and then once with False.
    on_compile: Callable[[bool], None] | None = None
