"""A call to a sandbox can stay open for hours, so it lasts only while its key and its sandbox do."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated, NoReturn
from weakref import WeakValueDictionary

from fastapi import Depends, Request
from starlette.types import Message

from fumehood.server.access import Visit, Visiting
from fumehood.server.e2b.tokens import Inside, gone
from fumehood.server.fleet import Live
from fumehood.server.keys import Key
from fumehood.server.problems import Problem
from fumehood.server.store.scope import Scope
from fumehood.server.store.tables import keys

_PACE = 0.5


class _Standing:
    """All the open calls of one key share its look-ups."""

    def __init__(self, key: Key) -> None:
        self.key, self.read = key, time.monotonic()


_standings = WeakValueDictionary[str, _Standing]()


class Lease:
    def __init__(self, visit: Visit, live: Live, grace: float) -> None:
        """`grace` is the seconds that a client has to read the rest, once the sandbox has ended."""
        self._database, self._live, self._grace = visit.server.database, live, grace
        self._standing = _standings.setdefault(visit.key.id, _Standing(visit.key))
        self._over: float | None = None

    async def check(self) -> None:
        standing, now = self._standing, time.monotonic()
        if now - standing.read >= _PACE:
            standing.read, scope = now, Scope(standing.key.tenant)
            query = scope.select(keys).where(keys.c.id == standing.key.id)
            with suppress(Problem):  # Sandboxes outlast an outage, and nothing is revoked during one.
                for row in await self._database.rows(scope, query):
                    standing.key = Key.of(row)
        if fault := standing.key.fault:
            raise Problem(401, fault)
        if self._live.over.is_set():
            self._over = self._over or now
            if now - self._over >= self._grace:
                raise gone(self._live.id)

    async def lapse(self) -> NoReturn:
        while True:
            await asyncio.sleep(_PACE)
            await self.check()


async def _leased(request: Request, visit: Visiting, live: Inside) -> Request:
    lease = Lease(visit, live, grace=60)

    async def receive() -> Message:
        while True:
            await lease.check()
            with suppress(TimeoutError):
                async with asyncio.timeout(_PACE):
                    return await request.receive()

    return Request(request.scope, receive)


Leased = Annotated[Request, Depends(_leased)]
"""When the lease lapses, whatever reads its body or awaits its hang-up meets the `Problem`."""
