"""A cell's answer, as lines of JSON."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.requests import ClientDisconnect, Request

from fumehood.server.e2b.answers import STALLED, Stream
from fumehood.server.e2b.interpreter import events
from fumehood.server.problems import Problem


class EventStream(Stream):
    media_type = "application/x-ndjson"
    keep_alive = 25.0
    """Less than proxies wait for a silent answer."""

    def __init__(self, request: Request, run: Callable[[Stream], Awaitable[bytes]]) -> None:
        super().__init__(request)
        self._run = run

    async def work(self) -> bytes:
        beating = asyncio.create_task(self._beat())
        try:
            return await self._run(self)
        finally:
            beating.cancel()

    def failure(self, problem: Problem) -> bytes:
        """By an answer that is cut off, the SDKs know that the sandbox died."""
        name = "Denied" if "rule" in problem.more or problem.status == 401 else "SandboxError"
        return b"" if problem.status == 502 else events.failure(name, problem.message)

    async def _beat(self) -> None:
        with suppress(ClientDisconnect):
            while True:
                await asyncio.sleep(self.keep_alive)
                await self.send(events.KEEP_ALIVE, STALLED)
