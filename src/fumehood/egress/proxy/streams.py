"""A socket, or TLS over one, as an awaitable stream.

Unlike asyncio's transports these read nothing ahead, so an idle connection holds no buffer and a socket can
be handed to `splice` at any point. Each call gives the loop a turn, so that no peer can monopolise it.
"""

import asyncio
import socket
import ssl
import struct
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

CHUNK = 128 * 1024
T = TypeVar("T")


class Stream(ABC):
    pending = b""
    """What was read too early, and is read again first."""

    async def receive(self) -> bytes:
        """Some bytes, or none at the end. Cancelling it loses nothing."""
        await asyncio.sleep(0)
        data, self.pending = self.pending, b""
        return data or await self._receive()

    async def peek(self) -> bytes:
        self.pending = await self.receive()
        return self.pending

    @abstractmethod
    async def _receive(self) -> bytes: ...

    @abstractmethod
    async def send(self, data: bytes) -> None: ...

    @abstractmethod
    async def finish(self) -> None:
        """Say that nothing more will be sent. The peer may be gone already."""

    @abstractmethod
    def close(self) -> None: ...


class Wire(Stream):
    def __init__(self, sock: socket.socket) -> None:
        self.socket, self.fd, self.loop = sock, sock.fileno(), asyncio.get_running_loop()
        self.meter: Callable[[int], None] = lambda count: None
        """Told of bytes in either direction before they are passed on. It raises to stop them."""
        with suppress(OSError):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def _receive(self) -> bytes:
        while True:
            try:
                data = self.socket.recv(CHUNK)
            except BlockingIOError:
                await self._ready(self.loop.add_reader, self.loop.remove_reader)
            else:
                self.meter(len(data))
                return data

    async def send(self, data: bytes) -> None:
        self.meter(len(data))
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self.socket.send(rest) :]
            except BlockingIOError:
                await self._ready(self.loop.add_writer, self.loop.remove_writer)
        await asyncio.sleep(0)

    async def _ready(self, watch: Callable[..., None], unwatch: Callable[[int], bool]) -> None:
        ready = self.loop.create_future()
        watch(self.fd, lambda: None if ready.done() else ready.set_result(None))
        try:
            await ready
        finally:
            if not self.closed:  # Or else the number may be another connection's by now.
                unwatch(self.fd)

    async def finish(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    @property
    def closed(self) -> bool:
        return self.socket.fileno() < 0

    def close(self) -> None:
        if not self.closed:
            self.loop.remove_reader(self.fd)
            self.loop.remove_writer(self.fd)
            self.socket.close()

    def reset(self) -> None:
        """Close so that the peer cannot take what it has for the whole."""
        with suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class Tls(Stream):
    def __init__(self, below: Stream, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """The client's end if there is a name to verify, and otherwise the server's."""
        self._below, self._in, self._out = below, ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._in, self._out, server_name is None, server_name)

    async def handshake(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
                return await self._below.send(self._out.read())
            except ssl.SSLWantReadError:
                await self._below.send(self._out.read())
            if not (data := await self._below.receive()):
                raise ConnectionResetError("the connection was closed during the TLS handshake")
            self._in.write(data)

    async def _receive(self) -> bytes:
        while True:
            records = []
            try:
                while record := self._tls.read(16384):
                    records.append(record)
            except ssl.SSLWantReadError:
                if not records and (data := await self._below.receive()):
                    self._in.write(data)
                    continue
            except ssl.SSLZeroReturnError:
                pass
            return b"".join(records)

    async def send(self, data: bytes) -> None:
        if data:
            self._tls.write(data)
        await self._below.send(self._out.read())

    async def finish(self) -> None:
        unread = self._in.read()  # `unwrap` would choke on it, looking for the peer's own goodbye.
        with suppress(ssl.SSLError):
            self._tls.unwrap()
        self._in.write(unread)
        with suppress(OSError):
            await self._below.send(self._out.read())
        await self._below.finish()

    def close(self) -> None:
        self._below.close()


class Turns:
    """One sandbox's queue for parsing, so that many connections get no more of the loop than one."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def take(self) -> None:
        """Returns to at most one caller in each turn of the loop."""
        async with self._lock:
            await asyncio.sleep(0)


async def alongside(main: Awaitable[T], side: "asyncio.Future[Any]") -> T:
    """Await `main`, unless `side` fails first. The caller still owns `side`."""
    work = asyncio.ensure_future(main)
    try:
        await asyncio.wait((work, side), return_when=asyncio.FIRST_COMPLETED)
        if side.done():
            side.result()
        return await work
    finally:
        await stop(work)


async def stop(*futures: "asyncio.Future[Any]") -> None:
    """Cancel them, and wait until they have let go of their sockets."""
    if any([future.cancel() for future in futures]):  # noqa: C419 (each must be cancelled)
        await asyncio.gather(*futures, return_exceptions=True)
    for future in futures:
        if not future.cancelled():
            future.exception()
