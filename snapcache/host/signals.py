"""The `signal` module without its enums, whose import is a tenth of a hit or of a warm fork."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

__all__ = ["signal"]
