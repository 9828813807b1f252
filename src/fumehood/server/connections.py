"""What a connection can cost before any key is known. Uvicorn itself would hold any head, for any time."""

import asyncio
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from fumehood.server.problems import Problem

PATIENCE = 25.0
"""Seconds in which a stranger must be admitted or answered."""
MOST_STRANGERS, LONGEST_HEAD, MOST_HEADERS, MOST_QUEUED = 2048, 1 << 16, 200, 16


class Connection(HttpToolsProtocol):
    """It is a stranger except during an admitted request, and while it is idle after one."""

    _strangers: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}
    """The oldest first. Descriptors are the whole process's."""
    _unparsed = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._doubt()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def handle_websocket_upgrade(self) -> None:
        self._forget()  # It is admitted or closed at once.
        super().handle_websocket_upgrade()

    def data_received(self, data: bytes) -> None:
        if not self.cycle or self.cycle.response_complete:  # These bytes end uvicorn's own timer.
            self._doubt()
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > LONGEST_HEAD and not self.transport.is_closing():
            self.send_400_response(f"The request's head is more than {LONGEST_HEAD} bytes.")

    def on_header(self, name: bytes, value: bytes) -> None:
        """Uvicorn answers 400 to whatever the parser's callbacks raise."""
        if len(self.headers) >= MOST_HEADERS:
            raise Problem(400, "too many headers")
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        if len(self.pipeline) >= MOST_QUEUED:
            raise Problem(400, "too many requests are sent ahead")
        self._unparsed = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._forget()
        if self in self.connections and (self.pipeline or "visit" not in self._state):
            self._doubt()
        super().on_response_complete()

    @property
    def _state(self) -> dict[str, Any]:
        return self.cycle.scope["state"]

    def _doubt(self) -> None:
        """Bytes alone win it no more time."""
        if self not in self._strangers:
            self._strangers[self] = self.loop.call_later(PATIENCE, self._judge)
            if len(self._strangers) > MOST_STRANGERS:
                next(iter(self._strangers))._judge()

    def _forget(self) -> None:
        if timer := self._strangers.pop(self, None):
            timer.cancel()

    def _judge(self) -> None:
        """A visitor to a sandbox's port never meets the front, and has limits of its own."""
        self._forget()
        is_busy = self.cycle and not self.cycle.response_complete and not self.pipeline
        if not (is_busy and ("visit" in self._state or "counter" not in self._state)):
            self.transport.abort()
