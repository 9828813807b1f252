"""A small event loop: descriptors, timers and dead children. It never blocks on anything but `poll`."""

from __future__ import annotations

import os
import select
import time

from fumehood.linux.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_LONGEST_SLEEP = 3600.0


class Loop:
    def __init__(self, on_child: Callable[[], None]) -> None:
        self._poll = select.poll()
        self._watchers: dict[int, Callable[[], None]] = {}
        self._timers: dict[Callable[[], None], float] = {}
        self._on_child = on_child
        self._signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.siginterrupt(signal.SIGCHLD, False)  # A call that waits for a warden must not fail by it.
        # The kernel spares a PID 1 every signal that it leaves be.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self.watch(self._signals, self._signalled)

    def watch(self, fd: int, callback: Callable[[], None], events: int = select.POLLIN) -> None:
        self._watchers[fd] = callback
        self._poll.register(fd, events)

    def forget(self, fd: int) -> None:
        if self._watchers.pop(fd, None):
            self._poll.unregister(fd)

    def later(self, delay: float, callback: Callable[[], None]) -> None:
        self._timers[callback] = time.monotonic() + delay

    def postpone(self, callback: Callable[[], None], delay: float) -> None:
        if callback in self._timers:
            self._timers[callback] += delay

    def cancel(self, callback: Callable[[], None]) -> None:
        self._timers.pop(callback, None)

    def turn(self) -> None:
        timers, patience = self._timers, None
        if timers:
            patience = min(max(min(timers.values()) - time.monotonic(), 0), _LONGEST_SLEEP) * 1000
        for fd, _ in self._poll.poll(patience):
            if callback := self._watchers.get(fd):
                callback()
        if patience == 0:  # A timer that fell due meanwhile is served by the next turn, which does not wait.
            now = time.monotonic()
            for callback in [callback for callback, due in timers.items() if due <= now]:
                if timers.pop(callback, None):
                    callback()

    def _signalled(self) -> None:
        os.read(self._signals, 4096)
        self._on_child()
