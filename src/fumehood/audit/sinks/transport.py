"""What the three ways of sending have in common."""

from collections.abc import Sequence
from typing import Protocol

from fumehood.audit.sinks.events import Event


class Failure(Exception):
    """The events may not have arrived. The message is safe to show and to record.

    `pause` is set if the sink said that it is busy, in which case no event is to blame.
    """

    def __init__(self, message: str, pause: float | None = None) -> None:
        super().__init__(message)
        self.pause = pause


class Transport(Protocol):
    batch: int
    """The most events to send at once."""

    def send(self, events: Sequence[Event], timeout: float) -> int:
        """Returns how many of them the sink dropped for good, or raises `Failure`."""
