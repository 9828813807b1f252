"""A sandbox that is one interpreter: a stand-in on a thread of its own, in front of a `Notebook`."""

import asyncio
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress

from fumehood import wire
from fumehood.backends.plan import HOME, Plan
from fumehood.backends.standin.guest import StandIn
from fumehood.backends.standin.notebook import Notebook


class InterpreterInstance:
    home, doorway = HOME, None

    def __init__(self, module: str, plan: Plan, **settings: object) -> None:
        """`module` is its runner, which is also given the plan's variables and memory limit."""
        self.notebook = Notebook(module, settings | {"env": plan.environment, "memory": plan.limits.memory})
        self.stream, self._ours = socket.socketpair()
        self._ours.setblocking(False)
        started: Future[None] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._live(started)), name="fumehood-interpreter", daemon=True
        )
        self._thread.start()
        try:
            started.result()
        except BaseException:
            self.close()
            self.stream.close()
            raise

    def refresh(self) -> None:
        """It sees no files."""

    def limits_hit(self) -> dict[str, int]:
        return {"processes": 0, "disk": 0}  # So that no complaint about threads or files is taken for one.

    def kill(self) -> None:
        """The stream goes first, so that the caller sees the end of a sandbox and not of a cell."""
        with suppress(OSError):
            self._ours.shutdown(socket.SHUT_RDWR)
        if running := self.notebook.running:
            running.kill()

    def close(self) -> None:
        self.kill()
        self._thread.join()
        self._ours.close()

    async def _live(self, started: Future[None]) -> None:
        try:
            await self.notebook.start()
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(None)
        loop, turn = asyncio.get_running_loop(), asyncio.Lock()

        async def write(data: bytes) -> None:
            async with turn:
                with suppress(OSError):
                    await loop.sock_sendall(self._ours, data)

        # A job that is cancelled must not leave half a frame.
        guest = StandIn(self.notebook.run, lambda data: asyncio.shield(write(data)))
        try:
            with suppress(OSError, wire.ProtocolError):
                while data := await loop.sock_recv(self._ours, wire.CHUNK):
                    await guest.receive(data)
        finally:
            self.kill()
            await guest.close()
            self.notebook.discard()
