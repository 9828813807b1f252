"""Clients write whole trees with `gather` or `Promise.all`, so file calls queue, with their bodies unread."""

from collections.abc import AsyncIterator

from fastapi import Depends

from fumehood.server.api.answers import MOST_CALLS
from fumehood.server.e2b.leases import Leased
from fumehood.server.e2b.tokens import Inside
from fumehood.server.kit.turns import Turns

_turns = Turns("file calls to one sandbox", at_once=MOST_CALLS // 2, most=512)


async def _wait(live: Inside, _: Leased) -> AsyncIterator[None]:
    """The lease begins first, so that a revocation during the wait is seen."""
    async with _turns.take(live.id):
        yield


IN_TURN = [Depends(_wait)]
