"""Move bytes from one stream to another without looking at them.

Between two sockets the kernel moves them, through one pipe that all of a loop's connections share. That is
safe because the pipe is empty again before each callback returns: what the receiver will not take is read
out into that flow's own buffer, and the flow reads no more until the buffer has gone.
"""

import asyncio
import fcntl
import os
import socket
import weakref
from collections.abc import Callable
from contextlib import suppress

from fumehood.egress.proxy.streams import Stream, Wire

STEP = 256 * 1024
"""The most that one callback moves, and so the most that a slow receiver makes us hold."""
ALL = 1 << 63

_pipes: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, tuple[int, int]] = weakref.WeakKeyDictionary()


def pump(source: Stream, sink: Stream, count: int | None = None) -> "asyncio.Future[bool]":
    """Move `count` bytes, or else all of them and then the half-close.

    The result is false if the source ended early or the sink takes no more. The latter is no error, since
    the sink may still have something to say.
    """
    if isinstance(source, Wire) and isinstance(sink, Wire) and hasattr(os, "splice"):
        return _Splice(source, sink, count).done
    return asyncio.ensure_future(_copy(source, sink, count))


async def _copy(source: Stream, sink: Stream, count: int | None) -> bool:
    left = ALL if count is None else count
    while left and (data := await source.receive()):
        data, source.pending = data[:left], data[left:]
        left -= len(data)
        try:
            await sink.send(data)
        except OSError:
            return False
    if count is None:
        await sink.finish()
    return count is None or not left


def _pipe(loop: asyncio.AbstractEventLoop) -> tuple[int, int]:
    if loop not in _pipes:
        _pipes[loop] = ends = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        for end in ends:
            weakref.finalize(loop, os.close, end).atexit = False
        with suppress(OSError):
            fcntl.fcntl(ends[1], fcntl.F_SETPIPE_SZ, STEP)
    return _pipes[loop]


class _Splice:
    def __init__(self, source: Wire, sink: Wire, count: int | None) -> None:
        self._source, self._sink, self._loop = source, sink, source.loop
        self._to_the_end, self._left = count is None, ALL if count is None else count
        self._out, self._in = _pipe(self._loop)
        self._held = memoryview(b"")
        self._waiting_for: Wire | None = None
        self.done: asyncio.Future[bool] = self._loop.create_future()
        self.done.add_done_callback(lambda _: self._wait_for(None))
        self._step(self._send_pending)

    def _step(self, action: Callable[[], None]) -> None:
        try:
            if not self.done.done():
                action()
        except Exception as error:
            self.done.set_exception(error)
        if not (self.done.done() or self._left or self._held):
            self.done.set_result(True)
        self._wait_for(None if self.done.done() else self._sink if self._held else self._source)

    def _wait_for(self, wire: Wire | None) -> None:
        if wire is self._waiting_for:
            return
        if self._waiting_for is self._source and not self._source.closed:
            self._loop.remove_reader(self._source.fd)
        elif self._waiting_for is self._sink and not self._sink.closed:
            self._loop.remove_writer(self._sink.fd)
        self._waiting_for = wire
        if wire is self._source:
            self._loop.add_reader(wire.fd, self._step, self._move)
        elif wire is self._sink:
            self._loop.add_writer(wire.fd, self._step, self._drain)

    def _send_pending(self) -> None:
        early, self._source.pending = self._source.pending[: self._left], self._source.pending[self._left :]
        if early:
            self._sink.meter(len(early))
            self._left -= len(early)
            self._held = memoryview(early)
            self._drain()

    def _move(self) -> None:
        try:
            count = os.splice(self._source.fd, self._in, min(STEP, self._left), flags=os.SPLICE_F_NONBLOCK)
        except BlockingIOError:
            count = 0
        if not count:
            self._read()
            return
        self._left -= count
        try:
            self._source.meter(count)
            self._sink.meter(count)
            with suppress(OSError):  # If the sink has gone, `_drain` finds that out.
                count -= os.splice(self._out, self._sink.fd, count, flags=os.SPLICE_F_NONBLOCK)
        finally:
            self._held = memoryview(os.read(self._out, count) if count else b"")

    def _read(self) -> None:
        """`splice` stops for good at TCP urgent data, and only `recv` can tell that from the end."""
        with suppress(BlockingIOError):
            self._source.pending = self._source.socket.recv(min(STEP, self._left))
            self._source.meter(len(self._source.pending))
            if self._source.pending:
                self._send_pending()
            else:
                self._end()

    def _drain(self) -> None:
        try:
            self._held = self._held[self._sink.socket.send(self._held) :] or memoryview(b"")
        except BlockingIOError:
            pass
        except OSError:
            self.done.set_result(False)

    def _end(self) -> None:
        if self._to_the_end:
            with suppress(OSError):
                self._sink.socket.shutdown(socket.SHUT_WR)
        self.done.set_result(self._to_the_end)
