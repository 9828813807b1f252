"""Catch a sandbox's connections, whatever program makes them, to whatever address and port.

The sandbox's network has only loopback, so no promise rests on this. seccomp shows each `connect`. If it is
meant for the world outside and is admitted, we borrow the caller's socket and connect it to our own listener
in that network instead. Any other call goes on to the kernel, which has no route for it.
"""

import asyncio
import errno
import fcntl
import os
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address, IPv6Address
from queue import SimpleQueue

from fumehood import clock
from fumehood.warden.call import Call

Receiver = Callable[[socket.socket], None]
_UNCONNECTED = b"\x07"  # TCP_CLOSE
_LONGEST_ADDRESS = 28
_MOST_BORROWED = 64
_ACCEPTS_AT_ONCE = 16


class NativeDoorway:
    def __init__(
        self, resolver: int, listener: int, calls: int, sockets_inside: Callable[[], list[int]]
    ) -> None:
        self.resolver, self._listener = socket.socket(fileno=resolver), socket.socket(fileno=listener)
        self.resolver.setblocking(False)
        self._listener.setblocking(False)
        self._calls, self._sockets_inside = calls, sockets_inside
        self._port = self._listener.getsockname()[1]
        self._expected: dict[int, Receiver] = {}
        self._borrowed: SimpleQueue[int] = SimpleQueue()
        clock.detach(partial(_give_back, self._borrowed))
        self._waiting = select.poll()
        self._waiting.register(calls, select.POLLIN)

    def open(self, admit: Callable[[str, int], Receiver | None]) -> None:
        asyncio.get_running_loop().add_reader(self._calls, self._attend, admit)
        asyncio.get_running_loop().add_reader(self._listener, self._accept)

    def sockets_inside(self) -> list[socket.socket]:
        return [socket.socket(fileno=fd) for fd in self._sockets_inside()]

    def close(self) -> None:
        for fd in (self._calls, self._listener.fileno()):
            asyncio.get_running_loop().remove_reader(fd)
        self._borrowed.put(-1)
        os.close(self._calls)
        self._listener.close()
        self.resolver.close()

    def _attend(self, admit: Callable[[str, int], Receiver | None]) -> None:
        """Taking a call would block if none were waiting, as when the sandbox has ended."""
        events = dict(self._waiting.poll(0)).get(self._calls, 0)
        if events & select.POLLHUP:
            asyncio.get_running_loop().remove_reader(self._calls)
        elif events == select.POLLIN:
            with suppress(OSError):  # It was killed or interrupted, and waits for no answer.
                call, error = Call(self._calls), None
                try:
                    error = self._divert(call, admit)
                finally:
                    call.answer(None if error is None else 0, error or 0)

    def _divert(self, call: Call, admit: Callable[[str, int], Receiver | None]) -> int | None:
        """The call's error number, or None to let it go on."""
        if not (destination := _destination(call.memory(1, min(max(call.integer(2), 0), _LONGEST_ADDRESS)))):
            return None
        if self._borrowed.qsize() >= _MOST_BORROWED:
            return errno.EAGAIN
        fd = call.borrow(call.integer(0))
        try:
            return self._judge(fd, lambda: admit(*destination))
        finally:
            self._borrowed.put(fd)

    def _judge(self, fd: int, admit: Callable[[], Receiver | None]) -> int | None:
        flags = fcntl.fcntl(fd, fcntl.F_GETFL)
        theirs = socket.socket(fileno=fd)
        try:
            if theirs.proto != socket.IPPROTO_TCP or theirs.type != socket.SOCK_STREAM:
                return None
            if theirs.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) != _UNCONNECTED:
                return None
            if not (receiver := admit()):
                return errno.EACCES
            error = self._connect(theirs, receiver)
            return 0 if error == errno.EINPROGRESS and not flags & os.O_NONBLOCK else error
        finally:
            theirs.detach()
            fcntl.fcntl(fd, fcntl.F_SETFL, flags)

    def _connect(self, theirs: socket.socket, receiver: Receiver) -> int:
        """With the least patience too, since another thread of theirs could make it blocking again."""
        patience = theirs.getsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, 16)
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, bytes(8) + (1).to_bytes(8, "little"))
        theirs.setblocking(False)
        if is_six := theirs.family == socket.AF_INET6:
            with suppress(OSError):  # It is bound already.
                theirs.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        error = theirs.connect_ex(("::ffff:" * is_six + "127.0.0.1", self._port))
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, patience)
        if error in (0, errno.EINPROGRESS):
            self._expected[theirs.getsockname()[1]] = receiver
        return error

    def _accept(self) -> None:
        with suppress(OSError):
            for _ in range(_ACCEPTS_AT_ONCE):
                client, (_, port) = self._listener.accept()
                if receiver := self._expected.pop(port, None):
                    client.setblocking(False)
                    receiver(client)
                else:
                    client.close()


def _give_back(borrowed: "SimpleQueue[int]") -> None:
    """On a thread of its own: if our copy has become the last, closing it lingers as long as they like."""
    while (fd := borrowed.get()) >= 0:
        with suppress(OSError):
            os.close(fd)


def _destination(address: bytes) -> tuple[str, int] | None:
    """None for anything that the sandbox's own loopback would take."""
    family = int.from_bytes(address[:2], "little")
    found: IPv4Address | IPv6Address
    if family == socket.AF_INET and len(address) >= 16:
        found = IPv4Address(address[4:8])
    elif family == socket.AF_INET6 and len(address) >= 24:
        found = (six := IPv6Address(address[8:24])).ipv4_mapped or six
    else:
        return None
    return None if found.is_loopback or found.is_unspecified else (str(found), int.from_bytes(address[2:4]))
