"""An upload's files, a piece at a time, so that none is held in the server's memory or on its disk."""

import zlib
from collections import deque
from collections.abc import AsyncIterator
from typing import Any

from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from fumehood import wire
from fumehood.server import bodies
from fumehood.server.problems import Problem

Pieces = AsyncIterator[bytes]
_LONGEST_HEADERS, _MOST_FILES = 1 << 14, 1000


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
            if inflater.unused_data:
                raise zlib.error("more follows its end")
    except zlib.error as error:
        raise Problem(400, f"the upload is not valid gzip: {error}") from None
    if not inflater.eof:
        raise Problem(400, "the upload was cut short")


class _Form:
    """The parser pushes, and a file's write pulls."""

    def __init__(self, body: Pieces, boundary: bytes) -> None:
        self._body = body
        self._events: deque[tuple[str, bytes]] = deque()
        callbacks: Any = {f"on_{name}": self._noting(name) for name in _EVENTS}
        self._parser = MultipartParser(boundary, callbacks)

    def _noting(self, name: str) -> object:
        return lambda data=b"", start=0, end=0: self._events.append((name, bytes(data[start:end])))

    async def _next(self) -> tuple[str, bytes]:
        while not self._events:
            if not (data := await anext(self._body, b"")):
                raise Problem(400, "the upload was cut short")
            self._parser.write(data)
        return self._events.popleft()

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
