"""One native sandbox, and the limits that are followed from outside it."""

import os
from contextlib import suppress
from typing import Any

from fumehood.backends.local.forked import Forked
from fumehood.backends.local.limits import scratch_size
from fumehood.backends.local.watch import DiskWatch, MemoryWatch
from fumehood.backends.local.workloads import Workloads
from fumehood.backends.native.template import Template
from fumehood.backends.plan import Plan


class NativeInstance(Forked):
    server: Template

    def __init__(
        self, template: Template, plan: Plan, orders: dict[str, Any], grants: dict[str, bool]
    ) -> None:
        super().__init__(template, plan, orders, lambda: template.borrow(grants, plan) if grants else [])
        self._scratch = self._handles[0]
        if plan.networked:
            from fumehood.backends.native.doorway import NativeDoorway

            *self._handles, resolver, listener, calls = self._handles
            self.doorway = NativeDoorway(resolver, listener, calls, self.sockets_inside)
        self._writable = [
            plan.overlay if plan.overlay and path == plan.workspace else path
            for path, writable in grants.items()
            if writable
        ]
        self._full, self._times_full = False, 0
        covers = {path: kind for kind, path, _ in orders["layout"] if kind in ("pin", "protect", "hide")}
        self._hides_denied = len(plan.hidden) > 1
        if covers:
            with suppress(ConnectionError):  # Then the sandbox has ended too.
                template.keep_covered(self._pidfd, covers)

    def begin(self) -> None:
        """Start the watches, which a waiting spare has no need of."""
        limits, proc = self._plan.limits, self._handles.pop()
        try:
            if limits.memory and "memory" not in self.server.place.parents:
                self._watches.append(MemoryWatch(Workloads(proc), limits.memory, self._scratch))
            if limits.disk and self._writable:
                self._watches.append(DiskWatch(Workloads(proc), limits.disk, self._writable))
        finally:
            os.close(proc)

    def sockets_inside(self) -> list[int]:
        """A new TCP socket of each family in its network, even if it has no way out. This blocks."""
        with self._lock:
            return self.server.sockets_inside(self._pidfd) if self._pidfd >= 0 else []

    def refresh(self) -> None:
        if self._hides_denied:
            with self._lock, suppress(ConnectionError):
                if self._pidfd >= 0:
                    self.server.settle()

    def _space(self) -> tuple[int, int]:
        space = os.fstatvfs(self._scratch)
        return (space.f_blocks - space.f_bfree) * space.f_frsize, space.f_blocks * space.f_frsize

    def _count(self) -> dict[str, int]:
        hits, space = super()._count(), os.fstatvfs(self._scratch)
        was_full, self._full = self._full, not (space.f_bavail and space.f_favail)
        self._times_full += self._full and not was_full
        if self._times_full:
            limit = scratch_size(self._plan.limits)[1]
            hits[limit] = hits.get(limit, 0) + self._times_full
        return hits
