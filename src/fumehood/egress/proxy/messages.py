"""Read one HTTP/1 message with h11, and write one.

Nothing of a head or of a body's framing is copied through: it is parsed, and written afresh. A parser lasts
for one message, which lets a body of known length go round it.

Parsing is slow and all sandboxes share the loop, so a head or trailers are measured before h11 is let at
them, and wait for their sandbox's turn.
"""

import re
from collections.abc import Iterable
from http import HTTPStatus

import h11

from fumehood.egress.proxy.opening import LIMIT
from fumehood.egress.proxy.streams import Stream, Turns

Headers = list[tuple[bytes, bytes]]
Response = h11.Response | h11.InformationalResponse

LONGEST_TARGET = 8 * 1024
MOST_FIELDS = 200

_LONG_TARGET = re.compile(rb"[^ \n]*+ [^ \n]{%d}" % (LONGEST_TARGET + 1))
_BLANK_LINE = re.compile(rb"\n\r?\n")
_HEAD = re.compile(rb".", re.DOTALL)
_LAST_CHUNK = re.compile(rb"(?:\r\n)?0++[^0-9A-Fa-f]")


class Reader:
    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER], turns: Turns) -> None:
        self.stream, self._parser = stream, h11.Connection(role, max_incomplete_event_size=LIMIT)
        self._turns = turns
        self._fields: re.Pattern[bytes] | None = _HEAD
        """How the next bytes begin if they hold header lines. Amid a body's data they cannot."""

    async def ask(self, request: h11.Request) -> None:
        """Send the head whose answer is to be read."""
        await self.stream.send(self._parser.send(request) or b"")

    async def next(self) -> object:
        ahead = self._parser.trailing_data[0] if self._fields else b""
        while True:
            if self._fields and (start := self._fields.match(ahead)):
                await self._turns.take()
                _measure(ahead, start.end())
            if (event := self._parser.next_event()) is not h11.NEED_DATA:
                break
            self._parser.receive_data(data := await self.stream.receive())
            ahead += data
        if isinstance(event, h11.Request | h11.Response):
            self._fields = _LAST_CHUNK if is_chunked(event) else None
        elif isinstance(event, h11.Data):
            self._fields = _LAST_CHUNK if event.chunk_end else None
        return event

    def release(self) -> None:
        """Give back to the stream what was not parsed."""
        self.stream.pending = self._parser.trailing_data[0] + self.stream.pending


def _measure(data: bytes, start: int) -> None:
    """Refuse too large a head or trailers, whole or not. `start` is within the line before the fields."""
    if _LONG_TARGET.match(data):
        raise h11.RemoteProtocolError("the target is too long", 414)
    blank = _BLANK_LINE.search(data, start)
    end = blank.start() + 1 if blank else len(data)
    if end > LIMIT or data.count(b"\n", start, end) > 1 + MOST_FIELDS:
        raise h11.RemoteProtocolError("the header lines are too many or too long", 431)


def tokens(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> list[bytes]:
    """The items of a header that is a list, in lower case."""
    items = b",".join(value for key, value in headers if key.lower() == name).lower().split(b",")
    return [item.strip() for item in items if item.strip()]


def without(headers: Iterable[tuple[bytes, bytes]], *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def is_chunked(head: h11.Request | Response) -> bool:
    return bool(tokens(head.headers, b"transfer-encoding"))  # h11 admits no other coding.


def length_of(head: h11.Request | Response) -> int | None:
    stated = tokens(head.headers, b"content-length")
    return int(stated[0]) if stated and not is_chunked(head) else None


def is_last(head: h11.Request | Response) -> bool:
    return head.http_version < b"1.1" or b"close" in tokens(head.headers, b"connection")


def response_head(status: int, reason: bytes, headers: Headers) -> bytes:
    return b"HTTP/1.1 %d %b\r\n%b" % (status, reason, _fields(headers))


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


def last_chunk(trailers: Headers) -> bytes:
    return b"0\r\n" + _fields(trailers)


def _fields(headers: Headers) -> bytes:
    return b"".join(b"%b: %b\r\n" % header for header in headers) + b"\r\n"


def own_answer(status: int, text: str, with_body: bool) -> bytes:
    body = f"fumehood: {text}\n".encode(errors="replace")
    headers = [
        (b"Content-Type", b"text/plain; charset=utf-8"),
        (b"Content-Length", b"%d" % len(body)),
        (b"Connection", b"close"),
    ]
    return response_head(status, HTTPStatus(status).phrase.encode(), headers) + body * with_body
