"""What the calls into a sandbox share: how a failure is told, and how an answer is streamed."""

import asyncio
import errno
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from fumehood.errors import AuditError, FileError, FumehoodError
from fumehood.server.api.answers import attended
from fumehood.server.e2b.tokens import gone
from fumehood.server.fleet import Live
from fumehood.server.problems import Problem, translated

STALLED = 300
"""Seconds after which a client that reads nothing is given up."""


@contextmanager
def explained(live: Live) -> Iterator[None]:
    """Whatever goes wrong, as the `Problem` that the SDKs expect."""
    try:
        yield
    except (ValueError, TypeError, msgspec.DecodeError) as error:
        raise Problem(400, str(error)[:1000]) from None
    except FumehoodError as error:
        if (live.reason or live.failure) and not isinstance(error, AuditError):
            raise gone(live.id) from None
        if isinstance(error, FileError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise Problem(507, str(error)) from None
        raise translated(error) from None


class Stream(Response, ABC):
    """Until its first `send`, a refusal still has its own status. A hang-up cancels the work."""

    media_type: str

    def __init__(self, request: Request) -> None:
        super().__init__()
        self._request, self._has_begun, self._turn = request, False, asyncio.Lock()

    @abstractmethod
    async def work(self) -> bytes:
        """It may `send`, and returns the last of the answer."""

    @abstractmethod
    def failure(self, problem: Problem) -> bytes:
        """The last of an answer that has begun. With nothing, it is cut off."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        try:
            rest = await attended(self._request, self.work())
        except ClientDisconnect:
            return
        except FumehoodError as error:
            if not self._has_begun:
                raise
            rest = self.failure(translated(error))
        if not self._has_begun:
            await Response(rest, media_type=self.media_type)(scope, receive, send)
        elif rest:
            with suppress(ClientDisconnect, Problem):  # The latter, if its records are not safe yet.
                await self.send(rest, STALLED)
                await self.send(b"", STALLED, more=False)

    async def send(self, data: bytes, patience: float | None = None, more: bool = True) -> None:
        try:
            async with asyncio.timeout(patience), self._turn:
                if not self._has_begun:
                    headers = [(b"content-type", self.media_type.encode()), (b"x-accel-buffering", b"no")]
                    await self._send({"type": "http.response.start", "status": 200, "headers": headers})
                    self._has_begun = True
                await self._send({"type": "http.response.body", "body": data, "more_body": more})
        except TimeoutError:
            raise ClientDisconnect from None
