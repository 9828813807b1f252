"""What a client's first bytes are, and which server they name. No I/O."""

import re
from collections.abc import Iterator
from typing import Literal

LIMIT = 64 * 1024
"""The longest ClientHello or head."""

Kind = Literal["tls", "http", "other", "unsure"]

# As loose as the most forgiving server, so that whatever one takes for a request meets our strict parser.
_METHOD = rb"\s*+[\w!#$%&'*+.^`|~-]{1,32}+"
_REQUEST = re.compile(_METHOD + rb"(?=[^\S\n])[^\n]*?[^\S\n]HTTP/\d", re.IGNORECASE)
_UNFINISHED = re.compile(rb"\s*+|" + _METHOD + rb"(?:[^\S\n][^\n]*+)?")
_WITH_TARGET = re.compile(_METHOD + rb"\s++(?:/|\w++://)")
_COMMON = (b"GET ", b"HEAD ", b"POST ", b"PUT ", b"PATCH ", b"DELETE ", b"OPTIONS ", b"CONNECT ", b"TRACE ")
_HTTP2 = b"PRI * HTTP/2"


def classify(data: bytes) -> Kind:
    if data.startswith(b"\x16\x03"):
        return "tls"
    if data.startswith(_HTTP2):
        return "other"
    if _REQUEST.match(data):
        return "http"
    if data != b"\x16" and not _UNFINISHED.fullmatch(data):
        return "other"
    if len(data) > LIMIT:
        return "http" if len(data.split(None, 2)) < 2 or _WITH_TARGET.match(data) else "other"
    return "http" if data.startswith(_COMMON) and _WITH_TARGET.match(data) else "unsure"


def promising(data: bytes) -> bool:
    """Whether bytes that we are unsure of begin as TLS or a common request does."""
    return any(start.startswith(data[: len(start)]) for start in (b"\x16", *_COMMON))


class Hello:
    """Puts a ClientHello together from however many records it comes in. Raises ValueError for a bad one."""

    def __init__(self) -> None:
        self._records, self._message, self._fed = bytearray(), bytearray(), 0

    def feed(self, data: bytes) -> bool:
        """Whether it is now whole."""
        self._records += data
        self._fed += len(data)
        while len(self._records) >= 5:
            end = 5 + int.from_bytes(self._records[3:5])
            if self._records[0] != 0x16 or end == 5:
                raise ValueError("it is interrupted by another record")
            if len(self._records) < end:
                break
            self._message += self._records[5:end]
            del self._records[:end]
            if self._message[0] != 1:
                raise ValueError("it is another message")
            if len(self._message) >= 4 + int.from_bytes(self._message[1:4]):
                return True
        if self._fed > LIMIT:
            raise ValueError("it is too long")
        return False

    def server_names(self) -> list[bytes]:
        """Every one, since servers differ on which of several they take."""
        rest = _split(memoryview(bytes(self._message))[1:], 3)[0][34:]  # After the version and the random.
        for width in (1, 2, 1):  # The session, the ciphers and the compression methods.
            rest = _split(rest, width)[1]
        extensions = _entries(rest, 2) if rest else ()
        return [bytes(name) for kind, body in extensions if kind == 0 for _, name in _entries(body, 1)]


def _split(data: memoryview, width: int) -> tuple[memoryview, memoryview]:
    """A field that starts with its length, and what follows it."""
    end = width + int.from_bytes(data[:width])
    if end > len(data):
        raise ValueError("a field runs past its end")
    return data[width:end], data[end:]


def _entries(data: memoryview, kind_width: int) -> Iterator[tuple[int, memoryview]]:
    data, extra = _split(data, 2)
    if extra:
        raise ValueError("bytes follow a list")
    while data:
        kind = int.from_bytes(data[:kind_width])
        body, data = _split(data[kind_width:], 2)
        yield kind, body
