"""The Connect protocol in JSON. A unary call is a bare body; a stream is frames of flags, size and data."""

import asyncio
import base64
import errno
import json
import struct
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any, TypeVar

import msgspec
from anyio import EndOfStream
from anyio.streams.memory import MemoryObjectReceiveStream
from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from fumehood.errors import AuditError, FileError, FumehoodError
from fumehood.server import bodies
from fumehood.server.access import needs
from fumehood.server.api.answers import Json, attended
from fumehood.server.e2b.tokens import Inside, by_token, gone
from fumehood.server.fleet import Live
from fumehood.server.problems import Problem, translated

M = TypeVar("M", bound="Message")
Reply = dict[str, Any]
Replies = AsyncGenerator[Reply, None]
USER, STREAM = "user", "application/connect+json"
_HEAD, _LAST = struct.Struct(">BI"), 2
_QUIET = 25.0
_CODES = {
    400: "invalid_argument",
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


async def frames(request: Request, kind: type[M]) -> AsyncIterator[M]:
    held = bytearray()
    async for data in request.stream():
        held += data
        while len(held) >= _HEAD.size:
            flags, size = _HEAD.unpack_from(held)
            if flags or size > bodies.USUAL:
                raise Problem(400, f"a message must be uncompressed, and at most {bodies.USUAL} bytes")
            if len(held) < (end := _HEAD.size + size):
                break
            message, held = held[_HEAD.size : end], held[end:]
            yield msgspec.json.decode(message, type=kind)
    if held:
        raise Problem(400, "the last message was cut short")


def _frame(message: Reply, flags: int = 0) -> bytes:
    data = json.dumps(message, separators=(",", ":")).encode()
    return _HEAD.pack(flags, len(data)) + data


def unary(
    router: APIRouter, path: str, kind: type[M]
) -> Callable[[Callable[[Live, M], Awaitable[Reply]]], None]:
    def add(method: Callable[[Live, M], Awaitable[Reply]]) -> None:
        @router.post(path, name=method.__name__)
        @needs("sandboxes", by=by_token)
        async def call(request: Request, live: Inside) -> Response:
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
        async def call(request: Request, live: Inside) -> Response:
            with explained(live):
                _admit(request, STREAM)
                messages = [message async for message in frames(request, kind)]
                patience = int(request.headers.get("connect-timeout-ms", "0")[:11]) / 1000
            if len(messages) != 1:
                raise Problem(400, "this call takes exactly one message")
            return _Stream(request, live, method(live, messages[0], patience or None))

    return add


def collecting(
    router: APIRouter, path: str, kind: type[M]
) -> Callable[[Callable[[Live, AsyncIterator[M]], Awaitable[None]]], None]:
    """A call whose client streams."""

    def add(method: Callable[[Live, AsyncIterator[M]], Awaitable[None]]) -> None:
        @router.post(path, name=method.__name__)
        @needs("sandboxes", by=by_token, body=bodies.UPLOAD)
        async def call(request: Request, live: Inside) -> Response:
            try:
                with explained(live):
                    _admit(request, STREAM)
                    await method(live, frames(request, kind))
            except Problem as problem:
                return Response(_frame({"error": _error(problem)}, _LAST), media_type=STREAM)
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


class _Stream(Response):
    def __init__(self, request: Request, live: Live, replies: Replies) -> None:
        super().__init__()
        self._request, self._live, self._replies = request, live, replies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(b"content-type", STREAM.encode()), (b"x-accel-buffering", b"no")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        with suppress(ClientDisconnect):
            await attended(self._request, self._send_all(send))

    async def _send_all(self, send: Send) -> None:
        ending: Reply = {}
        try:
            with explained(self._live):
                async with aclosing(self._replies) as replies:
                    async for reply in replies:
                        await send({"type": "http.response.body", "body": _frame(reply), "more_body": True})
        except Problem as problem:
            ending = {"error": _error(problem)}
        await send({"type": "http.response.body", "body": _frame(ending, _LAST), "more_body": True})
        await send({"type": "http.response.body"})
