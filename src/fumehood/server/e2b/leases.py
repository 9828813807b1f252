"""A call by token lasts only while its key and its sandbox do."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Request
from starlette.types import Message

from fumehood.server.access import Visit, Visiting
from fumehood.server.e2b.tokens import Inside, gone
from fumehood.server.fleet import Live
from fumehood.server.leases import PACE, KeyLease


class Lease(KeyLease):
    def __init__(self, visit: Visit, live: Live, grace: float) -> None:
        """`grace` is the seconds that a client has to read the rest, once the sandbox has ended."""
        super().__init__(visit)
        self._live, self._grace = live, grace
        self._over: float | None = None

    async def check(self) -> None:
        await super().check()
        if self._live.over.is_set():
            self._over = self._over or time.monotonic()
            if time.monotonic() - self._over >= self._grace:
                raise gone(self._live.id)


async def _leased(request: Request, visit: Visiting, live: Inside) -> Request:
    lease = Lease(visit, live, grace=60)

    async def receive() -> Message:
        while True:
            await lease.check()
            with suppress(TimeoutError):
                async with asyncio.timeout(PACE):
                    return await request.receive()

    return Request(request.scope, receive)


Leased = Annotated[Request, Depends(_leased)]
"""When the lease lapses, whatever reads its body or awaits its hang-up meets the `Problem`."""
