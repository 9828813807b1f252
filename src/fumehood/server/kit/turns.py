"""Each tenant waits in a queue of its own, so that a busy one holds up nobody else."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from fumehood.gate.steps import calling
from fumehood.server.problems import Problem

T = TypeVar("T")


class Turns:
    def __init__(self, what: str, at_once: int, most: int) -> None:
        """`most` counts those that wait too."""
        self._what, self._at_once, self._most = what, at_once, most
        self._counts, self._doors = Counter[str](), dict[str, asyncio.Semaphore]()

    @asynccontextmanager
    async def take(self, tenant: str) -> AsyncIterator[None]:
        if self._counts[tenant] >= self._most:
            message = f"this tenant has {self._most} {self._what} under way already"
            raise Problem(429, message, {"Retry-After": "1"})
        self._counts[tenant] += 1
        try:
            async with self._doors.setdefault(tenant, asyncio.Semaphore(self._at_once)):
                yield
        finally:
            self._counts[tenant] -= 1
            if not self._counts[tenant]:
                del self._counts[tenant], self._doors[tenant]


async def on_thread(work: Callable[[], T]) -> T:
    """A cancelled caller still waits for it, and so never tidies up under its hands."""
    running = asyncio.ensure_future(calling(work, False).awaitable())
    try:
        result: T = await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise
    return result
