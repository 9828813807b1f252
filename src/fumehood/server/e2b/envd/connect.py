"""The Connect protocol in JSON. A unary call is a bare body; a stream is frames of flags, size and data."""

import asyncio
import base64
import json
import struct
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, TypeVar

import msgspec
from anyio import EndOfStream
from anyio.streams.memory import MemoryObjectReceiveStream
from fastapi import APIRouter, Request, Response

from fumehood.server import bodies
from fumehood.server.access import needs
from fumehood.server.api.answers import Json, attended
from fumehood.server.e2b.answers import Stream, explained
from fumehood.server.e2b.leases import Leased
from fumehood.server.e2b.tokens import Inside, by_token
from fumehood.server.fleet import Live
from fumehood.server.problems import Problem

M = TypeVar("M", bound="Message")
Reply = dict[str, Any]
Replies = AsyncGenerator[Reply, None]
USER, STREAM = "user", "application/connect+json"
_HEAD, _LAST = struct.Struct(">BI"), 2
_QUIET = 25.0
_CODES = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    409: "failed_precondition",
    413: "resource_exhausted",
    429: "resource_exhausted",
    501: "unimplemented",
    502: "unavailable",
    504: "deadline_exceeded",
    507: "resource_exhausted",
}


class Message(msgspec.Struct, rename="camel", omit_defaults=True):
    """As protobuf's JSON spells it."""


def check_user(name: str | None) -> None:
    if name and name != USER:
        raise Problem(
            400, f"there is no user {name!r:.80} in this sandbox: all runs as {USER!r}, never as root"
        )


def _error(problem: Problem) -> Reply:
    return {
        "code": problem.more.get("code", _CODES.get(problem.status, "internal")),
        "message": problem.message,
    }


def _admit(request: Request, kind: str) -> None:
    if request.headers.get("content-type", "").partition(";")[0].strip() != kind:
        raise Problem(415, f"send {kind}; protobuf's binary form is not supported")
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme == "Basic":
        check_user(base64.b64decode(credentials).decode().partition(":")[0])


async def frames(request: Request, kind: type[M]) -> AsyncGenerator[M, None]:
    held = bytearray()
    async for data in request.stream():
        held += data
        while len(held) >= _HEAD.size:
            flags, size = _HEAD.unpack_from(held)
            if flags or size > bodies.USUAL:
                raise Problem(400, f"a message must be uncompressed, and at most {bodies.USUAL} bytes")
            if len(held) < (end := _HEAD.size + size):
                break
            message = msgspec.json.decode(held[_HEAD.size : end], type=kind)
            del held[:end]
            yield message
            if held:  # One piece of the body can hold thousands.
                await asyncio.sleep(0)
    if held:
        raise Problem(400, "the last message was cut short")


async def _only(messages: AsyncGenerator[M, None]) -> M:
    async with aclosing(messages):
        if (first := await anext(messages, None)) is None or await anext(messages, None) is not None:
            raise Problem(400, "this call takes exactly one message")
    return first


def _frame(message: Reply, flags: int = 0) -> bytes:
    data = json.dumps(message, separators=(",", ":")).encode()
    return _HEAD.pack(flags, len(data)) + data


def _failure(problem: Problem) -> bytes:
    return _frame({"error": _error(problem)}, _LAST)


def unary(
    router: APIRouter, path: str, kind: type[M]
) -> Callable[[Callable[[Live, M], Awaitable[Reply]]], None]:
    def add(method: Callable[[Live, M], Awaitable[Reply]]) -> None:
        @router.post(path, name=method.__name__)
        @needs("sandboxes", by=by_token)
        async def call(request: Leased, live: Inside) -> Response:
            try:
                with explained(live):
                    _admit(request, "application/json")
                    message = msgspec.json.decode(await request.body(), type=kind)
                    return Json(await attended(request, method(live, message)))
            except Problem as problem:
                return Json(_error(problem), problem.status, problem.headers)

    return add


def streaming(
    router: APIRouter, path: str, kind: type[M]
) -> Callable[[Callable[[Live, M, float | None], Replies]], None]:
    """The method is also given the seconds that its caller will wait."""

    def add(method: Callable[[Live, M, float | None], Replies]) -> None:
        @router.post(path, name=method.__name__)
        @needs("sandboxes", by=by_token)
        async def call(request: Leased, live: Inside) -> Response:
            with explained(live):
                _admit(request, STREAM)
                message = await _only(frames(request, kind))
                patience = int(request.headers.get("connect-timeout-ms", "0")[:11]) / 1000
            return _Stream(request, live, method(live, message, patience or None))

    return add


def collecting(
    router: APIRouter, path: str, kind: type[M]
) -> Callable[[Callable[[Live, AsyncIterator[M]], Awaitable[None]]], None]:
    """A call whose client streams."""

    def add(method: Callable[[Live, AsyncIterator[M]], Awaitable[None]]) -> None:
        @router.post(path, name=method.__name__)
        @needs("sandboxes", by=by_token, body=bodies.UPLOAD)
        async def call(request: Leased, live: Inside) -> Response:
            try:
                with explained(live):
                    _admit(request, STREAM)
                    await method(live, frames(request, kind))
            except Problem as problem:
                return Response(_failure(problem), media_type=STREAM)
            return Response(_frame({}) + _frame({}, _LAST), media_type=STREAM)

    return add


async def kept_alive(news: MemoryObjectReceiveStream[Reply | Problem], keepalive: Reply) -> Replies:
    while True:
        try:
            async with asyncio.timeout(_QUIET):
                item = await news.receive()
        except TimeoutError:
            item = keepalive
        except EndOfStream:
            return
        if isinstance(item, Problem):
            raise item
        yield item


class _Stream(Stream):
    """It waits for its reader without limit: the blocking SDK reads a background command only when asked."""

    media_type = STREAM

    def __init__(self, request: Request, live: Live, replies: Replies) -> None:
        super().__init__(request)
        self._live, self._replies = live, replies

    async def work(self) -> bytes:
        await self.send(b"")  # Connect tells of every failure in a last frame.
        with explained(self._live):
            async with aclosing(self._replies) as replies:
                async for reply in replies:
                    await self.send(_frame(reply))
        return _frame({}, _LAST)

    def failure(self, problem: Problem) -> bytes:
        return _failure(problem)
