"""Read one HTTP/1 message with h11, and write one.

Nothing of a head or of a body's framing is copied through: it is parsed, and written afresh. A parser lasts
for one message, which lets a body of known length go round it.
"""

from collections.abc import Iterable
from http import HTTPStatus

import h11

from fumehood.egress.proxy.opening import LIMIT
from fumehood.egress.proxy.streams import Stream

Headers = list[tuple[bytes, bytes]]
Response = h11.Response | h11.InformationalResponse


class Reader:
    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream, self._parser = stream, h11.Connection(role, max_incomplete_event_size=LIMIT)

    async def ask(self, request: h11.Request) -> None:
        """Send the head whose answer is to be read."""
        await self.stream.send(self._parser.send(request) or b"")

    async def next(self) -> object:
        while (event := self._parser.next_event()) is h11.NEED_DATA:
            self._parser.receive_data(await self.stream.receive())
        return event

    def release(self) -> None:
        """Give back to the stream what was not parsed."""
        self.stream.pending = self._parser.trailing_data[0] + self.stream.pending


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
