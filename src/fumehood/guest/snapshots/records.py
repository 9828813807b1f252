"""A snapshot's body: records, each a JSON head and then any amount of data. This is a stored format.

A record is a run of frames: its head, its data, and an empty one. A frame is a length and that many bytes.
The whole is escaped, so that it holds no newline, which ends a request or a reply, and no `BOUNDARY`.
"""

from __future__ import annotations

import io
import json
import os

from fumehood import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BOUNDARY, _ESCAPE = b"\xf6", b"\xf5"  # Neither occurs in UTF-8.
_ESCAPES = ((_ESCAPE, _ESCAPE + b"e"), (BOUNDARY, _ESCAPE + b"b"), (b"\n", _ESCAPE + b"n"))


class Writer:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._held = bytearray()
        self._open = False

    def record(self, head: dict[str, Any]) -> None:
        """End the last record, and begin another."""
        if self._open:
            self._frame(b"")
        self._open = True
        self._frame(json.dumps(head).encode())

    def write(self, data: Any) -> None:
        """Pickle hands over a large array as it lies in memory, and it is not copied whole."""
        view = data.raw() if hasattr(data, "raw") else memoryview(data)
        for at in range(0, len(view), wire.CHUNK):
            self._frame(view[at : at + wire.CHUNK])

    def flush(self) -> None:
        data = self._held
        for plain, escaped in _ESCAPES:
            data = data.replace(plain, escaped)
        self._held = bytearray()  # Only now: a MemoryError is to cost one variable, and tear no frame.
        while data:
            del data[: os.write(self._fd, data)]

    def _frame(self, data: bytes | memoryview) -> None:
        self._held += wire.AMOUNT.pack(len(data)) + data
        if len(self._held) >= wire.CHUNK:
            self.flush()


class Reader:
    def __init__(self, fd: int, start: bytes) -> None:
        self._fd = fd
        self._last = [start]
        self._escaped = start.removesuffix(b"\n")
        self._held = bytearray()
        self._open = False

    def order(self) -> bytes:
        while BOUNDARY not in self._escaped:
            self._receive()
        order, _, self._escaped = self._escaped.partition(BOUNDARY)
        return order[1:]

    def record(self) -> Any:
        """Pass over what is left of the last record, and return the next one's head."""
        while self.piece():
            pass
        self._open = True
        return json.loads(self.piece())

    def piece(self) -> bytearray:
        """Of this record's data. At its end, nothing."""
        data = self._take(wire.AMOUNT.unpack(self._take(wire.AMOUNT.size))[0] if self._open else 0)
        self._open = bool(data)
        return data

    def data(self) -> io.BufferedReader:
        return io.BufferedReader(_Data(self))

    def drain(self) -> None:
        while not self._ended():
            self._read()

    def _take(self, count: int) -> bytearray:
        while len(self._held) < count:
            if self._escaped in (b"", _ESCAPE):
                self._receive()
            whole = len(self._escaped) - self._escaped.endswith(_ESCAPE)
            data, self._escaped = self._escaped[:whole], self._escaped[whole:]
            for plain, escaped in reversed(_ESCAPES):
                data = data.replace(escaped, plain)
            self._held += data
        taken = self._held[:count]
        del self._held[:count]
        return taken

    def _receive(self) -> None:
        if self._ended():
            raise EOFError("the snapshot ends too soon")
        self._read()
        self._escaped += self._last[0].removesuffix(b"\n")

    def _read(self) -> None:
        """Through `map`, so that no interrupt comes between reading the line's end and knowing of it."""
        self._last[:] = map(os.read, (self._fd,), (wire.CHUNK,))

    def _ended(self) -> bool:
        return self._last[0][-1:] in (b"", b"\n")


class _Data(io.RawIOBase):
    def __init__(self, reader: Reader) -> None:
        self._reader, self._held = reader, bytearray()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._held = self._held or self._reader.piece()
        count = min(len(buffer), len(self._held))
        buffer[:count] = self._held[:count]
        del self._held[:count]
        return count
