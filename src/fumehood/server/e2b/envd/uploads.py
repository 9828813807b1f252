"""An upload's files, a piece at a time, so that none is held in the server's memory or on its disk."""

import asyncio
import time
import zlib
from collections import deque
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from fumehood import wire
from fumehood.server import bodies
from fumehood.server.problems import Problem

Pieces = AsyncIterator[bytes]
_LONGEST_HEADERS, _MOST_FILES = 1 << 14, 1000
_SLICE, _STINT = 1 << 12, 0.001


async def uploaded(request: Request) -> AsyncIterator[tuple[str, Pieces]]:
    """Each file's name, if it has one, and its content, which must be read before the next is asked for."""
    encoding = request.headers.get("content-encoding", "identity")
    if encoding not in ("identity", "gzip"):
        raise Problem(415, "an upload is either plain or gzip")
    body = _inflated(request.stream()) if encoding == "gzip" else request.stream()
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind != b"multipart/form-data":
        yield "", body
        return
    form = _Form(body, options.get(b"boundary", b""))
    for _ in range(_MOST_FILES + 1):
        if (name := await form.next_name()) is None:
            return
        yield name, form.content()
    raise Problem(413, f"an upload can hold at most {_MOST_FILES} files")


async def _inflated(body: Pieces) -> Pieces:
    inflater, size = zlib.decompressobj(wbits=31), 0
    try:
        async for data in body:
            while piece := inflater.decompress(data, wire.WINDOW):
                if (size := size + len(piece)) > bodies.UPLOAD:
                    raise bodies.TooLarge(bodies.UPLOAD)
                data = inflater.unconsumed_tail
                yield piece
                await asyncio.sleep(0)  # What is passed over waits for nothing.
            if inflater.unused_data:
                raise zlib.error("more follows its end")
    except zlib.error as error:
        raise Problem(400, f"the upload is not valid gzip: {error}") from None
    if not inflater.eof:
        raise Problem(400, "the upload was cut short")


class _Form:
    """The parser pushes, and a file's write pulls."""

    def __init__(self, body: Pieces, boundary: bytes) -> None:
        self._body, self._rested = body, time.monotonic()
        self._events: deque[tuple[str, bytearray]] = deque()
        callbacks: Any = {f"on_{name}": partial(self._note, name) for name in _EVENTS}
        self._parser = MultipartParser(boundary, callbacks)

    def _note(self, name: str, data: bytes = b"", start: int = 0, end: int = 0) -> None:
        if name != "part_data" or not self._events or self._events[-1][0] != name:
            self._events.append((name, bytearray()))
        self._events[-1][1].extend(data[start:end])

    async def _next(self) -> tuple[str, bytes]:
        while not self._events:
            if not (data := await anext(self._body, b"")):
                raise Problem(400, "the upload was cut short")
            for at in range(0, len(data), _SLICE):
                self._parser.write(data[at : at + _SLICE])
                await self._give_way()
        await self._give_way()
        name, held = self._events.popleft()
        return name, bytes(held)

    async def _give_way(self) -> None:
        """The parser reads some bodies a byte at a time, in Python."""
        if time.monotonic() - self._rested > _STINT:
            await asyncio.sleep(0)
            self._rested = time.monotonic()

    async def next_name(self) -> str | None:
        """Fields that are not files are passed over."""
        field, value, name = b"", b"", None
        while (event := await self._next())[0] != "end":
            match event:
                case "header_field", data:
                    field += data
                case "header_value", data:
                    value += data
                case "header_end", _:
                    if field.lower() == b"content-disposition":
                        name = parse_options_header(value)[1].get(b"filename")
                    field = value = b""
                case "headers_finished", _ if name is not None:
                    return name.decode().replace("%22", '"')
            if len(field) + len(value) > _LONGEST_HEADERS:
                raise Problem(400, "a part's header is too long")
        return None

    async def content(self) -> Pieces:
        while (event := await self._next())[0] != "part_end":
            if event[1]:
                yield event[1]


_EVENTS = ("header_field", "header_value", "header_end", "headers_finished", "part_data", "part_end", "end")
