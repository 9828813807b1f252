"""`signal` without its enum wrappers, which in a fresh fork cost more than all the calls that they wrap."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

__all__ = ["signal"]
