"""The owner's side of a `runner`: start it, talk to it, and kill it."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress

from fumehood import wire
from fumehood.backends.standin.runner import READY
from fumehood.errors import SandboxError
from fumehood.escape import printable
from fumehood.wire import values

_PACKAGES = os.path.dirname(os.path.dirname(os.path.dirname(wire.__file__)))
_START = "import sys; sys.path[:] = sys.argv[1:]; from {0} import {1}; {1}()"
_PATIENCE = 60


def python(module: str, function: str = "main") -> list[str]:
    """Calls a function with our packages. The current folder and the script's may be a workspace."""
    script = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    here = os.getcwd() if os.path.exists(os.curdir) else ""
    unsafe = here, script and os.path.dirname(os.path.realpath(script))
    path = [entry for entry in sys.path if os.path.isabs(entry) and os.path.realpath(entry) not in unsafe]
    return [sys.executable, "-ISc", _START.format(module, function), *path, _PACKAGES]


class Running:
    """`kill` is for any thread, and the rest for the loop's."""

    def __init__(self, module: str) -> None:
        self._stream, theirs = socket.socketpair()
        self._stream.setblocking(False)
        with theirs:
            try:
                self._process = subprocess.Popen(
                    python(module),
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.DEVNULL,
                    env={},
                    cwd="/",
                    start_new_session=True,
                )
            except OSError as error:
                self._stream.close()
                raise SandboxError(f"cannot start the interpreter: {error.strerror}") from None
        self.pid = self._process.pid
        self._lock = threading.RLock()
        self._parser, self._frames = wire.Parser(), deque[tuple[int, int, bytes]]()

    async def begin(self, settings: dict[str, object]) -> None:
        try:
            async with asyncio.timeout(_PATIENCE):
                await self.tell(values.line(settings | {"owner": os.getpid()}))
                kind, reason = await self.hear()
        except (EOFError, TimeoutError):
            kind, reason = 0, b"its process ended, or did not answer"
        if kind != READY:
            raise SandboxError(f"cannot start the interpreter: {printable(reason.decode(errors='replace'))}")

    async def tell(self, line: bytes) -> None:
        with suppress(ConnectionError):  # `hear` reports it.
            await asyncio.get_running_loop().sock_sendall(self._stream, line)

    async def hear(self) -> tuple[int, bytes]:
        """Raises EOFError once it has died."""
        while not self._frames:
            await asyncio.sleep(0)  # One that never stops talking must not keep its deadline from the loop.
            try:
                data = await asyncio.get_running_loop().sock_recv(self._stream, wire.CHUNK)
                self._frames += self._parser.feed(data)
            except (ConnectionError, wire.ProtocolError):
                data = b""
            if not data:
                raise EOFError
        return self._frames.popleft()[1:]

    def kill(self) -> None:
        """Its id is its own until it is reaped."""
        with self._lock, suppress(ProcessLookupError, PermissionError):
            if self._process.returncode is None:
                os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        with self._lock:
            self.kill()
            self._process.wait()
        self._stream.close()
