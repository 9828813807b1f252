"""Many sockets over the one stream that a container has. The caller and the guest both run this.

It lies beneath the guest's own protocol, and uses the same frames. Channel `MAIN` carries that protocol, and
`LOOKUPS` DNS packets. Every other is one TCP connection: the guest opens the even ones, the caller the odd.
INPUT is data, paid for by CREDIT. EOF ends one direction, and END both. The rest goes to the owner.
"""

from __future__ import annotations

import _socket
import select

from fumehood import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Protocol

    class Loop(Protocol):
        def watch(self, fd: int, callback: Callable[[], None], events: int) -> None: ...
        def forget(self, fd: int) -> None: ...


MAIN, LOOKUPS = 0, 1
MOST = 256
WINDOW = 1 << 18
_MOST_UNSENT = (MOST + 8) * WINDOW


class Bundle:
    def __init__(self, loop: Loop, on_frame: Callable[[int, int, bytes], None]) -> None:
        self.loop, self._on_frame = loop, on_frame
        self.strands: dict[int, Strand] = {}
        self.outgoing = bytearray()
        self._parser = wire.Parser()

    def send(self, channel: int, kind: int, body: bytes = b"") -> None:
        if len(self.outgoing) > _MOST_UNSENT:
            raise wire.ProtocolError("it asks for more and more, and reads none of it")
        self.outgoing += wire.frame(channel, kind, body)

    def feed(self, data: bytes) -> None:
        for channel, kind, body in self._parser.feed(data):
            if kind in (wire.OPEN, wire.CONTROL):
                self._on_frame(channel, kind, body)
            elif strand := self.strands.get(channel):  # Otherwise it crossed with our END.
                strand.take(kind, body)


class Strand:
    """It owns its socket."""

    def __init__(
        self, bundle: Bundle, channel: int, socket: _socket.socket, on_end: Callable[[], object] | None = None
    ) -> None:
        self._bundle, self._channel, self._socket, self._on_end = bundle, channel, socket, on_end
        self._credit, self._owed = WINDOW, 0
        self._unwritten = bytearray()
        self._reading = self._writing = True
        self._has_heard_eof = False
        socket.setblocking(False)
        bundle.strands[channel] = self
        self._settle()

    def take(self, kind: int, body: bytes) -> None:
        if kind == wire.INPUT and len(self._unwritten) + self._owed + len(body) <= WINDOW:
            self._unwritten += body
        elif kind == wire.CREDIT and len(body) == wire.AMOUNT.size:
            self._credit = min(self._credit + wire.AMOUNT.unpack(body)[0], WINDOW)
        elif kind in (wire.EOF, wire.END):
            self._has_heard_eof = True
            self._reading &= kind == wire.EOF
        else:
            raise wire.ProtocolError("a frame that is out of place, or not paid for")
        self._write()
        self._settle()

    def close(self) -> None:
        del self._bundle.strands[self._channel]
        self._bundle.loop.forget(self._socket.fileno())
        self._socket.close()
        if self._on_end:
            self._on_end()

    def _ready(self) -> None:
        self._write()
        self._read()
        self._settle()

    def _read(self) -> None:
        if not (self._reading and self._credit):
            return
        try:
            data = self._socket.recv(min(self._credit, wire.CHUNK))
        except BlockingIOError:
            return
        except OSError:
            self._give_up()
            return
        self._credit -= len(data)
        self._reading = bool(data)
        self._bundle.send(self._channel, wire.INPUT if data else wire.EOF, data)

    def _write(self) -> None:
        try:
            if self._unwritten:
                del self._unwritten[: (count := self._socket.send(self._unwritten))]
                self._owed += count
            if self._has_heard_eof and self._writing and not self._unwritten:
                self._writing = False
                self._socket.shutdown(_socket.SHUT_WR)
        except BlockingIOError:
            return
        except OSError:  # Nobody reads any more, but what was written before may still wait for us.
            self._owed += len(self._unwritten)
            self._unwritten.clear()
            self._writing = False
        if self._owed >= WINDOW // 4:
            self._bundle.send(self._channel, wire.CREDIT, wire.AMOUNT.pack(self._owed))
            self._owed = 0

    def _give_up(self) -> None:
        self._reading = self._writing = False

    def _settle(self) -> None:
        if not (self._reading or self._writing):
            self._bundle.send(self._channel, wire.END)
            self.close()
            return
        events = select.POLLIN * bool(self._reading and self._credit) | select.POLLOUT * bool(self._unwritten)
        if events:
            self._bundle.loop.watch(self._socket.fileno(), self._ready, events)
        else:
            self._bundle.loop.forget(self._socket.fileno())
