"""A signal may cut the trials short, but never the making or the removal of the canaries."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interruptions:
    """Within it a signal waits, except where it is `allowed`. Only the first counts."""

    def __enter__(self) -> "Interruptions":
        self._came = self._is_allowed = False
        self._handlers = {number: signal.signal(number, self._note) for number in _ENDING}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_IGN if self._came else handler)  # The exit has clean-up too.
        if self._came:
            raise KeyboardInterrupt

    @contextmanager
    def allowed(self) -> Iterator[None]:
        try:
            self._is_allowed = not self._came
            if self._came:
                raise KeyboardInterrupt
            yield
        finally:
            self._is_allowed = False

    def _note(self, *_: object) -> None:
        self._came = True
        if self._is_allowed:
            self._is_allowed = False
            raise KeyboardInterrupt
