"""A burst within one tenant's quota must not hold up another's calls.

A call has a turn until it ends, or for `_TURN` if it lasts, since one that lasts is only waiting. A tenant
has a few turns at once, and only one while others are about. Further calls queue, and each lets pass the
calls of tenants that have no queue, though for no longer than `_TURN` either.
"""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, field

TURNS_ALONE = 4
_TURN, _COMPANY, _FOLLOWING = 0.05, 1.0, 0.005
"""In seconds. A tenant is about for `_COMPANY` after a call, and its next may follow within `_FOLLOWING`."""


@dataclass
class _Line:
    turns: set[object] = field(default_factory=set)
    waiting: deque[asyncio.Future[None]] = field(default_factory=deque)
    seen: float = 0.0
    ready_since: float | None = None


class Fairness:
    def __init__(self) -> None:
        self._lines: dict[str, _Line] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def turn(self, tenant: str) -> bool:
        """It is the running task's. Returns whether that had to queue."""
        line, task, loop = (
            self._lines.setdefault(tenant, _Line()),
            asyncio.current_task(),
            asyncio.get_running_loop(),
        )
        line.seen = time.monotonic()
        ticket: asyncio.Future[None] = loop.create_future()

        def end(_: object = None) -> None:
            if ticket in line.turns:
                line.turns.remove(ticket)
                line.seen = time.monotonic()
                self._advance()

        must_queue = bool(line.waiting) or len(line.turns) >= self._share(line)
        try:
            if must_queue:
                line.waiting.append(ticket)
                await ticket
            else:
                line.turns.add(ticket)
        finally:
            loop.call_later(_TURN, end)
        if task:
            task.add_done_callback(end)
        return must_queue

    def _share(self, line: _Line) -> int:
        since = time.monotonic() - _COMPANY
        has_company = any(other.seen > since for other in self._lines.values() if other is not line)
        return 1 if has_company else TURNS_ALONE

    def _advance(self) -> None:
        now = time.monotonic()
        self._lines = {
            name: line
            for name, line in self._lines.items()
            if line.turns or line.waiting or now - line.seen < _COMPANY
        }
        is_quiet_call = any(
            not line.waiting and (line.turns or now - line.seen < _FOLLOWING) for line in self._lines.values()
        )
        for line in self._lines.values():
            while line.waiting and len(line.turns) < self._share(line):
                line.ready_since = line.ready_since or now
                if is_quiet_call and now - line.ready_since < _TURN:
                    self._look_again()
                    break
                line.ready_since = None
                if not (ticket := line.waiting.popleft()).done():
                    line.turns.add(ticket)
                    ticket.set_result(None)

    def _look_again(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_FOLLOWING, self._advance)
