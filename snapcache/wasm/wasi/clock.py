"""The time that a guest sees, which depends only on what the guest has done."""

from __future__ import annotations

from snapcache.wasm.wasi.abi import START_OF_TIME_NS, Errno, RefusedError

_MAX_TIME = (1 << 64) - 1
_GIVEN, _NOW, _BOTH = 1, 2, 3
_ALL_TIME_FLAGS = 0b1111


class Clock:
    def __init__(self) -> None:
        self.elapsed_ns = 0

    @property
    def now_ns(self) -> int:
        return min(START_OF_TIME_NS + self.elapsed_ns, _MAX_TIME)

    @property
    def uptime_ns(self) -> int:
        return min(self.elapsed_ns, _MAX_TIME)

    def has_shown(self, time_ns: int) -> bool:
        """Such a time stands for the present, and means nothing outside the guest."""
        return START_OF_TIME_NS <= time_ns <= self.now_ns

    def chosen_times(
        self, accessed: int, modified: int, flags: int
    ) -> tuple[int | None, int | None]:
        """Reads the arguments of the calls that set times. None leaves a time as it is."""
        of_access, of_change = flags & _BOTH, flags >> 2
        if flags > _ALL_TIME_FLAGS or _BOTH in (of_access, of_change):
            raise RefusedError(Errno.INVAL)
        return (
            {_GIVEN: accessed, _NOW: self.now_ns}.get(of_access),
            {_GIVEN: modified, _NOW: self.now_ns}.get(of_change),
        )
