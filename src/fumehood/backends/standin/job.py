"""One action, as an engine sees it. A caller can make it hold one window of input, and no more."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from fumehood import wire
from fumehood.backends.standin.remarks import Remarks

Send = Callable[[bytes], Awaitable[None]]


class Job:
    def __init__(self, number: int, request: dict[str, Any], window: int, send: Send) -> None:
        self.request = request
        self.obey: Callable[[dict[str, Any]], Awaitable[None]] | None = None
        """Takes the caller's orders, and does not wait. Without it, the order to stop cancels the job."""
        self.is_stopped = False
        self._number, self._send = number, send
        self._credit, self._window = window, window
        self._allowance, self._owed = wire.WINDOW + wire.CHUNK, 0
        self._input: deque[bytearray] = deque()
        self._changed, self._turn = asyncio.Event(), asyncio.Lock()

    async def peek(self) -> bytes:
        """Waits for input. Nothing means that the caller has closed it, or has stopped the job."""
        await self._until(lambda: self._input)
        return bytes(self._input[0][:1]) if self._input else b""

    async def read(self, until: bytes | None = None) -> bytes:
        """What has come, and at most up to the first `until`. A terminal's input goes on after its end."""
        await self._until(lambda: self._input)
        if not self._input:
            return b""
        held = self._input[0]
        size = (held.find(until) + 1 if until else 0) or len(held)
        data = bytes(held[:size])
        del held[:size]
        if not held:
            self._input.popleft()
        self._owed += size
        if self._owed >= wire.CHUNK:
            owed, self._owed = self._owed, 0
            self._allowance += owed
            await self._say(wire.CREDIT, wire.AMOUNT.pack(owed))
        return data

    async def line(self, most: int, end: bytes = b"\n") -> bytes:
        """With its end. Raises EOFError if there is none to come."""
        line = bytearray()
        while not line.endswith(end):
            if not (more := await self.read(end)):
                raise EOFError
            if len(line) + len(more) > most:
                raise ValueError(f"this takes more than {most} bytes; write such data to a file instead")
            line += more
        return bytes(line)

    async def write(self, lane: int, data: bytes) -> None:
        """As credit allows. A stopped job waits for no reader: it overdraws, and drops the rest."""
        async with self._turn:
            for at in range(0, len(data), wire.CHUNK):
                await self._until(lambda: self._credit > 0)
                if self._credit <= wire.CHUNK - wire.OVERDRAFT:
                    return
                self._credit -= len(piece := data[at : at + wire.CHUNK])
                await self._say(lane, piece)

    async def remark(self, remarks: Remarks) -> None:
        """The first also tells the caller that the job has been let in."""
        await self._say(wire.CONTROL, msgspec.json.encode(remarks))

    def receive(self, kind: int, body: bytes) -> None:
        if kind == wire.INPUT and body:
            self._allowance -= len(body)
            if self._allowance < 0:
                raise wire.ProtocolError("more data than it had credit for")
            if self._input and self._input[-1]:
                self._input[-1] += body
            else:
                self._input.append(bytearray(body))
        elif kind == wire.EOF:
            if not self._input or self._input[-1]:
                self._input.append(bytearray())
        elif kind == wire.CREDIT and len(body) == wire.AMOUNT.size:
            self._credit = min(self._credit + wire.AMOUNT.unpack(body)[0], self._window)
        else:
            raise wire.ProtocolError(f"an unexpected frame of kind {kind}")
        self._changed.set()

    def stop(self) -> None:
        self.is_stopped = True
        self._changed.set()

    async def _until(self, ready: Callable[[], object]) -> None:
        while not (ready() or self.is_stopped):
            self._changed.clear()
            await self._changed.wait()

    async def _say(self, kind: int, body: bytes) -> None:
        await self._send(wire.frame(self._number, kind, body))
