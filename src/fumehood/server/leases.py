"""A call can stay open for hours, so it lasts only while its key does."""

import asyncio
import time
from contextlib import suppress
from typing import NoReturn
from weakref import WeakValueDictionary

from fumehood.server.access import Visit
from fumehood.server.keys import Key
from fumehood.server.problems import Problem
from fumehood.server.store.scope import Scope
from fumehood.server.store.tables import keys

PACE = 0.5


class _Standing:
    """All the open calls of one key share its look-ups."""

    def __init__(self, key: Key) -> None:
        self.key, self.read = key, time.monotonic()


_standings = WeakValueDictionary[str, _Standing]()


class KeyLease:
    def __init__(self, visit: Visit) -> None:
        self._database = visit.server.database
        self._standing = _standings.setdefault(visit.key.id, _Standing(visit.key))

    async def check(self) -> None:
        standing, now = self._standing, time.monotonic()
        if now - standing.read >= PACE:
            standing.read, scope = now, Scope(standing.key.tenant)
            query = scope.select(keys).where(keys.c.id == standing.key.id)
            with suppress(Problem):  # Sandboxes outlast an outage, and nothing is revoked during one.
                for row in await self._database.rows(scope, query):
                    standing.key = Key.of(row)
        if fault := standing.key.fault:
            raise Problem(401, fault)

    async def lapse(self) -> NoReturn:
        while True:
            await asyncio.sleep(PACE)
            await self.check()
