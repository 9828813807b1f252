"""One secret's present value: checked when it is read, and read again when it has expired."""

from __future__ import annotations

import codecs
import math
import re
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from fumehood.egress.secrets.source import LONGEST, Source, Unreadable
from fumehood.errors import SandboxError
from fumehood.escape import printable

if TYPE_CHECKING:
    from concurrent.futures import Future

_SHORTEST = 8
_RETRY_SECONDS = 2.0  # So that a workload cannot make the host hammer a source that is down.


class Lease:
    def __init__(
        self, name: str, source: Source, ttl: float | None, announce: Callable[[str, bytes], None]
    ) -> None:
        self._name, self._source, self._announce = name, source, announce
        self._ttl = math.inf if ttl is None else ttl
        self._value, self._failure = b"", ""
        self._reading: Future[None] | None = None
        self._read()
        if self._failure:
            raise SandboxError(self._failure)

    async def value(self) -> bytes:
        """Callers that arrive during a read share it, and one that is cancelled leaves it to the others."""
        import asyncio
        from concurrent.futures import Future

        if self._reading is None or self._reading.done():
            if now() < self._expires and self._source.version() == self._version:
                return self._checked()
            self._reading = Future()
            self._reading.set_running_or_notify_cancel()
            # Not the loop's executor, where a slow source would hold up other sandboxes' look-ups.
            threading.Thread(target=self._read_for, args=[self._reading], daemon=True).start()
        await asyncio.wrap_future(self._reading)
        return self._checked()

    def _read_for(self, waiting: Future[None]) -> None:
        import logging

        earlier = self._failure
        try:
            self._read()
            if self._failure not in ("", earlier):
                logging.getLogger("fumehood").warning(printable(self._failure))
        finally:
            waiting.set_result(None)

    def _read(self) -> None:
        began, self._version = now(), self._source.version()
        try:
            data, lifetime = self._source.read()
            value = _tidy(data)
        except Exception as error:
            # Only our own messages are known not to quote the value.
            cause = str(error) if isinstance(error, Unreadable) else type(error).__name__
            self._failure, self._expires = f"secrets.{self._name}: {cause}", now() + _RETRY_SECONDS
            return
        if value != self._value:
            self._announce(self._name, value)  # Before any request can carry it.
        self._value, self._failure, self._expires = value, "", began + min(self._ttl, lifetime)

    def _checked(self) -> bytes:
        """The workload is told this, and the cause may name the source."""
        if self._failure:
            raise SandboxError(f"secrets.{self._name}: it could not be read again; the host's log says why")
        return self._value


def now() -> float:
    """A clock that runs on while a laptop sleeps, as a token's does."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.time()


def _tidy(data: bytes) -> bytes:
    """The value without what editors and shells add to it."""
    if len(data) > LONGEST:
        raise Unreadable(f"the value is longer than {LONGEST} bytes, which is too long for a header")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            data = data.decode("utf-16").encode()
        except UnicodeError:
            raise Unreadable("the value begins as UTF-16 and does not go on so") from None
    value = data.removeprefix(codecs.BOM_UTF8).strip()
    if not value:
        raise Unreadable("the value is empty")
    if len(value) < _SHORTEST:
        raise Unreadable(f"the value is shorter than {_SHORTEST} bytes, so hiding it would damage other text")
    if re.search(rb"[\x00-\x1f\x7f]", value):
        raise Unreadable("the value has several lines or a control character, so it cannot go in a header")
    return value
