"""Make what a server sends legible, so that a redactor sees each secret in one piece. No I/O."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from fumehood.egress.proxy.messages import Headers, tokens
from fumehood.egress.proxy.upstream import Unreachable
from fumehood.scan.redactor import Redactor

STEP = 64 * 1024


class Editor(Protocol):
    def feed(self, data: bytes, /) -> bytes: ...
    def flush(self) -> bytes: ...


NewRedactor = Callable[[bool], Editor]
"""Its argument says whether lengths must stay the same."""


def hiding(values: Iterable[str]) -> NewRedactor:
    replacements = {value.encode(): b"redacted" for value in values}
    redactors = {same_length: Redactor(replacements, same_length) for same_length in (False, True)}
    return lambda same_length: redactors[same_length].fresh()


class Scrubber:
    """One stream through several redactors. After `flush` it begins another."""

    def __init__(self, kinds: Iterable[NewRedactor], same_length: bool = False) -> None:
        self._redactors = [new(same_length) for new in kinds]

    def feed(self, data: bytes) -> bytes:
        for redactor in self._redactors:
            data = redactor.feed(data)
        return data

    def flush(self, data: bytes = b"") -> bytes:
        for redactor in self._redactors:
            data = redactor.feed(data) + redactor.flush()
        return data

    def headers(self, headers: Headers) -> Headers:
        """One with a secret in its name is dropped, since what replaces it may not be a name."""
        return [(name, self.flush(value)) for name, value in headers if self.flush(name) == name]


def codings(headers: Headers) -> list[bytes]:
    return [coding for coding in tokens(headers, b"content-encoding") if coding != b"identity"]


class Decoder:
    """Undoes a body's Content-Encoding, a bounded step at a time."""

    def __init__(self, headers: Headers) -> None:
        self._coding = b",".join(codings(headers))
        self.understood = self._coding in (b"", b"gzip", b"x-gzip", b"deflate")
        self._zlib: zlib._Decompress | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        if not self._coding:
            yield data
            return
        full = False
        while data or full:
            if self._zlib is None:
                # Many servers send "deflate" without the zlib header that it calls for.
                bare = self._coding == b"deflate" and data[0] & 0x0F != 8
                self._zlib = zlib.decompressobj(-15 if bare else 32 + 15)
            try:
                piece = self._zlib.decompress(data, STEP)
            except zlib.error:
                raise Unreachable("the server's compressed answer is corrupt") from None
            data, full = self._zlib.unconsumed_tail, len(piece) == STEP
            if self._zlib.eof:  # Another gzip member may follow.
                data, full, self._zlib = self._zlib.unused_data, False, None
            yield piece

    def finish(self) -> None:
        if self._zlib is not None:
            raise Unreachable("the server's compressed answer is cut short")


class Frames:
    """Scrubs a server's WebSocket frames by message, so that a secret split over fragments is caught.

    Whatever has come of a message leaves at once as a fragment of our own. Lengths stay the same, which keeps
    a binary message's layout and a control frame's size limit.
    """

    def __init__(self, hidden: Sequence[NewRedactor]) -> None:
        self._message, self._control = Scrubber(hidden, True), Scrubber(hidden, True)
        self._buffer = bytearray()
        self._left: int | None = None  # Of the data frame that is being read.
        self._opcode, self._final = 0, False

    def feed(self, data: bytes) -> bytes:
        self._buffer += data
        out = bytearray()
        while self._buffer and (self._left is not None or self._read_header(out)):
            if self._left is not None:
                out += self._read_payload(self._left)
        return bytes(out)

    def _read_header(self, out: bytearray) -> bool:
        if len(self._buffer) < 2:
            return False
        first, size = self._buffer[:2]
        control = first & 0x08
        if first & 0x70 or size & 0x80 or (control and size > 125):
            raise Unreachable("the server sent a WebSocket frame that cannot be checked for secrets")
        start = 2 + {126: 2, 127: 8}.get(size, 0)
        end = start + size if control else start
        if len(self._buffer) < end:
            return False
        if control:
            out += _frame(first, self._control.flush(bytes(self._buffer[start:end])))
        else:
            self._left = int.from_bytes(self._buffer[2:start]) if start > 2 else size
            self._opcode, self._final = first & 0x0F or self._opcode, bool(first & 0x80)
        del self._buffer[:end]
        return True

    def _read_payload(self, left: int) -> bytes:
        piece = bytes(self._buffer[:left])
        del self._buffer[:left]
        self._left = left - len(piece) or None
        ends = self._final and self._left is None
        payload = self._message.flush(piece) if ends else self._message.feed(piece)
        if not (payload or ends):
            return b""
        opcode, self._opcode = self._opcode, 0
        return _frame(0x80 * ends | opcode, payload)


def _frame(first: int, payload: bytes) -> bytes:
    if (size := len(payload)) < 126:
        return bytes((first, size)) + payload
    code, width = (126, 2) if size < 65536 else (127, 8)
    return bytes((first, code)) + size.to_bytes(width) + payload
