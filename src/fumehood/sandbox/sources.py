"""Data on its way into a sandbox, in whatever form the caller has it, sent as credit allows."""

from collections.abc import Iterable, Iterator
from typing import IO

from fumehood import wire
from fumehood.sandbox.link import Channel
from fumehood.sandbox.steps import Blocking, Steps, Until

Data = str | bytes | bytearray | memoryview
Source = Data | IO[bytes] | IO[str] | Iterable[bytes] | Iterable[str]


class Feed:
    def __init__(self, source: Source) -> None:
        self.done = False
        self.sent = 0
        self._held = memoryview(b"")
        self._more: Iterator[object] | None = None
        if isinstance(source, Data):
            self._held = _as_bytes(source)
        elif isinstance(source, list | tuple):  # It cannot block, so its pieces need not go one by one.
            self._held = memoryview(b"".join(map(_as_bytes, source)))
        elif read := getattr(source, "read1", None) or getattr(source, "read", None):
            # `read1` gives what a pipe has now, where `read` would wait for a whole window.
            self._more = iter(lambda: read(wire.WINDOW) or None, None)
        elif isinstance(source, Iterable) and not isinstance(source, dict):
            self._more = iter(source)
        else:
            raise TypeError(
                f"expected text, bytes, an open file or pieces of them, not {type(source).__name__}"
            )

    def push(self, channel: Channel) -> Steps[None]:
        """Send what there is credit for. A source of pieces makes way for output that has come meanwhile."""
        while not self.done and channel.credit > 0 and not channel.over():
            if self._held:
                channel.write(bytes(piece := self._held[: wire.CHUNK]))
                self.sent += len(piece)
                self._held = self._held[len(piece) :]
                if not self._held and not self._more:
                    self.done = True
                elif not self._held and channel.lanes:
                    return
            elif self._more and (more := (yield Blocking(self._next))) is not _END:
                self._held = _as_bytes(more)
                yield Until(channel.over, 0)  # A slow source never runs out of credit, so nothing else looks.
            else:
                self.done = True

    def push_all(self, channel: Channel, deadline: float | None = None) -> Steps[bool]:
        """False if the channel ended or the deadline passed first."""
        while True:
            yield from self.push(channel)
            if self.done or channel.over():
                return self.done
            if not (yield Until(lambda: channel.credit > 0 or channel.ending, deadline)):
                return False

    def _next(self) -> object:
        return next(self._more or iter(()), _END)


_END = object()


def _as_bytes(data: object) -> memoryview:
    if isinstance(data, str):
        return memoryview(data.encode(errors="surrogateescape"))
    if isinstance(data, bytes | bytearray | memoryview):
        return memoryview(bytes(data))
    raise TypeError(f"expected text or bytes, not {type(data).__name__}")
