"""An answer that is sent as its work goes on. The work is cancelled when the client hangs up.

Nothing is sent until there is something to say, so a refusal usually still has its own status.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from fumehood.errors import FumehoodError
from fumehood.server.api.answers import attended
from fumehood.server.e2b.interpreter import events
from fumehood.server.problems import Problem, translated

_TYPE = "application/x-ndjson"
_STALLED = 300


class EventStream(Response):
    keep_alive = 25.0
    """Less than proxies wait for a silent answer."""

    def __init__(self, work: Callable[["EventStream"], Awaitable[bytes]]) -> None:
        """`work` may `send` events, and returns the last ones."""
        super().__init__()
        self._work, self._has_begun, self._turn = work, False, asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        with suppress(ClientDisconnect):
            rest = await attended(Request(scope, receive), self._attend())
            if not self._has_begun:
                await Response(rest, media_type=_TYPE)(scope, receive, send)
            elif rest:
                await self.send(rest)
                with suppress(Problem):  # Its records are not safe yet, so the answer is cut off.
                    await self._deliver({"type": "http.response.body"})

    async def _attend(self) -> bytes:
        """Nothing, for an answer that must be cut off: that is how the SDKs know that the sandbox died."""
        beating = asyncio.create_task(self._beat())
        try:
            return await self._work(self)
        except FumehoodError as error:
            if not self._has_begun:
                raise
            problem = translated(error)
            name = "Denied" if "rule" in problem.more else "SandboxError"
            return b"" if problem.status == 502 else events.failure(name, problem.message)
        finally:
            beating.cancel()

    async def _beat(self) -> None:
        with suppress(ClientDisconnect):
            while True:
                await asyncio.sleep(self.keep_alive)
                await asyncio.shield(self.send(events.KEEP_ALIVE))

    async def send(self, lines: bytes) -> None:
        async with self._turn:
            if not self._has_begun:
                self._has_begun = True
                headers = [(b"content-type", _TYPE.encode()), (b"x-accel-buffering", b"no")]
                await self._deliver({"type": "http.response.start", "status": 200, "headers": headers})
            await self._deliver({"type": "http.response.body", "body": lines, "more_body": True})

    async def _deliver(self, message: Message) -> None:
        """A client that never reads would hold its output here for ever."""
        try:
            async with asyncio.timeout(_STALLED):
                await self._send(message)
        except TimeoutError:
            raise ClientDisconnect from None
