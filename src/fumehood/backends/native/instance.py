"""One native sandbox, from the fork to the removal of its cgroups."""

import os
import select
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

from fumehood.backends.native import cgroups
from fumehood.backends.native.orders import scratch_size
from fumehood.backends.native.template import SetUpFailed, Template
from fumehood.backends.native.watch import DiskWatch, MemoryWatch, Watch
from fumehood.backends.plan import Plan
from fumehood.template import messages

_PATIENCE = 30.0


class NativeInstance:
    def __init__(
        self, template: Template, plan: Plan, orders: dict[str, Any], grants: dict[str, bool]
    ) -> None:
        """Raises ConnectionError if the template has died."""
        self.template, self._plan = template, plan
        self._writable = [
            plan.overlay if plan.overlay and path == plan.workspace else path
            for path, writable in grants.items()
            if writable
        ]
        self.after_close: Callable[[], None] | None = None
        self._owner = os.getpid()
        self._lock = threading.Lock()
        self._watches: list[Watch] = []
        self._hits: dict[str, int] = {}
        self._full, self._times_full = False, 0
        with ExitStack() as on_failure:
            self.stream, theirs = messages.pair()
            on_failure.callback(self.stream.close)
            with closing(theirs):
                template.fork(theirs.fileno())
            self._group = cgroups.Group(template.place, plan.limits)
            on_failure.callback(self._group.remove)
            self._pidfd, self._scratch, self._proc = self._set_up(orders, grants)
            on_failure.pop_all()

    def _set_up(self, orders: dict[str, Any], grants: dict[str, bool]) -> list[int]:
        trees = self.template.borrow(grants, self._plan) if grants else []
        self.stream.settimeout(_PATIENCE)
        try:
            with suppress(ConnectionError):  # If it has failed already, its report says why.
                messages.send(self.stream, orders, trees + self._group.memberships)
        finally:
            self._group.close_memberships()
            for tree in trees:
                os.close(tree)
        report, handles = messages.receive(self.stream)
        if report:
            raise SetUpFailed(report)
        return handles

    def begin(self) -> None:
        """Start the watches, which a waiting spare has no need of."""
        limits = self._plan.limits
        if limits.memory and "memory" not in self.template.place.parents:
            self._watches.append(MemoryWatch(self._proc, limits.memory, self._scratch))
        if limits.disk and self._writable:
            self._watches.append(DiskWatch(self._proc, limits.disk, self._writable))
        os.close(self._proc)
        self._proc = -1

    def has_ended(self, patience: float = 0) -> bool:
        ending = select.poll()
        ending.register(self._pidfd, select.POLLIN)
        return bool(ending.poll(patience * 1000))

    def limits_hit(self) -> dict[str, int]:
        with self._lock:
            if self._pidfd < 0:
                return self._hits
            try:
                hits = self._group.limits_hit()
            except OSError:  # The launcher has cleaned up after a template that was killed whole.
                return self._hits
            space = os.fstatvfs(self._scratch)
            was_full, self._full = self._full, not (space.f_bavail and space.f_favail)
            self._times_full += self._full and not was_full
            if self._times_full:
                limit = scratch_size(self._plan.limits)[1]
                hits[limit] = hits.get(limit, 0) + self._times_full
            for watch in self._watches:
                if watch.strikes:
                    hits[watch.name] = hits.get(watch.name, 0) + watch.strikes
            self._hits = hits
            return hits

    def kill(self) -> None:
        with self._lock, suppress(ProcessLookupError):
            if self._pidfd >= 0 and os.getpid() == self._owner:
                signal.pidfd_send_signal(self._pidfd, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with self._lock:
            if self._pidfd < 0 or os.getpid() != self._owner:
                return
            for watch in self._watches:
                watch.stop()
            self.has_ended(_PATIENCE)  # A PID 1 ends only after every other process of its namespace.
            for fd in (self._pidfd, self._scratch, self._proc):
                if fd >= 0:
                    os.close(fd)
            self._pidfd = -1
            self._group.remove()
            del self.template
        if self.after_close:
            self.after_close()
