"""Sandboxes made ahead of need, for the plans used most recently. A spare has never run a workload."""

import threading
from collections.abc import Callable

from fumehood import clock
from fumehood.backends.native.instance import NativeInstance
from fumehood.backends.plan import Plan
from fumehood.errors import FumehoodError

_PLANS = 4
_QUIET = 0.02
"""How long a refill waits, so as not to compete with the first work of the sandbox just taken."""


class Spares:
    def __init__(self, count: int, make: Callable[[Plan], NativeInstance]) -> None:
        self._count, self._make = count, make
        self._waiting: dict[Plan, list[NativeInstance]] = {}
        self._lock = threading.Lock()
        self._refilling = False

    def take(self, plan: Plan) -> NativeInstance | None:
        while True:
            with self._lock:
                spares = self._waiting[plan] = self._waiting.pop(plan, [])  # Now the most recent.
                spare = spares.pop() if spares else None
            if not spare or not spare.has_ended():
                return spare
            _discard(spare)

    def has(self, plan: Plan) -> bool:
        return bool(self._waiting.get(plan))

    def refill_soon(self) -> None:
        with self._lock:
            due, self._refilling = not self._refilling, True
        if due:
            clock.later(_QUIET, lambda: clock.detach(self._refill))

    def clear(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, {}
        for spares in waiting.values():
            for spare in spares:
                _discard(spare)

    def _refill(self) -> None:
        try:
            while plan := self._next_short():
                spare = self._make(plan)
                with self._lock:
                    if kept := plan in self._waiting:
                        self._waiting[plan].append(spare)
                if not kept:
                    _discard(spare)
        except FumehoodError:  # The next sandbox meets the same failure, and there it is reported.
            self._refilling = False

    def _next_short(self) -> Plan | None:
        with self._lock:
            stale = [spare for plan in list(self._waiting)[:-_PLANS] for spare in self._waiting.pop(plan)]
            short = next(
                (plan for plan in reversed(self._waiting) if len(self._waiting[plan]) < self._count), None
            )
            self._refilling = bool(short)
        for spare in stale:
            _discard(spare)
        return short


def _discard(spare: NativeInstance) -> None:
    spare.close()
    spare.stream.close()
