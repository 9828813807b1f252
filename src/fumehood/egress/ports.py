"""Publish a sandbox's port on the host's loopback."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress

from fumehood.errors import SandboxError

_PIECE = 1 << 16
_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise SandboxError(
            f"network.publish: cannot listen on the host's port {port}: {error.strerror}"
        ) from None
    listener.setblocking(False)
    return listener


async def lead_in(
    visitor: socket.socket, port: int, sockets_inside: Callable[[], list[socket.socket]]
) -> None:
    """A dev server may listen on either loopback address."""
    loop = asyncio.get_running_loop()
    with visitor, ExitStack() as stack, suppress(OSError):
        for inner in [stack.enter_context(each) for each in await loop.run_in_executor(None, sockets_inside)]:
            inner.setblocking(False)
            try:
                await loop.sock_connect(inner, (_LOOPBACK[inner.family], port))
            except OSError:
                continue
            for end in (visitor, inner):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            async with asyncio.TaskGroup() as both:
                both.create_task(_copy(visitor, inner))
                both.create_task(_copy(inner, visitor))
            return


async def _copy(source: socket.socket, sink: socket.socket) -> None:
    loop, ending = asyncio.get_running_loop(), socket.SHUT_RDWR
    with suppress(OSError):
        while data := await loop.sock_recv(source, _PIECE):
            await loop.sock_sendall(sink, data)
            await asyncio.sleep(0)  # Neither call waits while there is data and room.
        ending = socket.SHUT_WR
    with suppress(OSError):
        sink.shutdown(ending)
