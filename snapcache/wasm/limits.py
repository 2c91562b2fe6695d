"""The fences round a guest."""

from __future__ import annotations

from snapcache.errors import UsageError

DEFAULT_FUEL = 100_000_000_000
DEFAULT_TIMEOUT = 60.0
DEFAULT_MEMORY = 1 << 30
DEFAULT_OUTPUT = 1 << 30
DEFAULT_LOG = 64 << 20

MAX_FUEL = (1 << 63) - 1
MAX_SIZE = 1 << 40
MAX_MODULE_SIZE = 256 << 20
MAX_TEXT_SIZE = 16 << 20
MAX_COMPILE_SECONDS = 900
MAX_COMPILE_MEMORY = 8 << 30
# wasmtime crashes with a stack of 4 MiB.
STACK_SIZE = 1 << 20
MAX_TABLES = 16
MAX_TABLE_ELEMENTS = 1_000_000
MAX_OUTPUT_ENTRIES = 100_000
MAX_OPEN_FILES = 1024
MAX_LISTED_ENTRIES = 1_000_000  # over all the folders that are open
MAX_FOLDER_DEPTH = 128


class Limits:
    """`timeout` is in seconds and sizes are in bytes. None takes `fuel` or `timeout` away.

    `output` bounds the files that a guest holds; `log` bounds stdout, stderr and `host::log`.
    """

    def __init__(
        self,
        *,
        fuel: int | None = DEFAULT_FUEL,
        timeout: float | None = DEFAULT_TIMEOUT,
        memory: int = DEFAULT_MEMORY,
        output: int = DEFAULT_OUTPUT,
        log: int = DEFAULT_LOG,
    ) -> None:
        if fuel is not None and not (isinstance(fuel, int) and 0 < fuel <= MAX_FUEL):
            raise UsageError(f"fuel must be a whole number from 1 to 2^63 - 1, not {fuel!r}")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise UsageError(f"the timeout must be more than 0 seconds, not {timeout!r}")
        for name, size in (("memory", memory), ("output", output), ("log", log)):
            if not (isinstance(size, int) and 0 <= size <= MAX_SIZE):
                raise UsageError(f"the {name} limit must be from 0 bytes to 1 TiB, not {size!r}")
        self.fuel = fuel
        self.timeout = timeout
        self.memory = memory
        self.output = output
        self.log = log


def exact_size(size: int) -> str:
    """Exact, so that a size just over a limit never reads the same as the limit."""
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size and size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size:,} bytes"
