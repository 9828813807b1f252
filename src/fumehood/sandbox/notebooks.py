"""What the caller knows of a sandbox's lasting interpreters."""

from collections import defaultdict
from contextvars import ContextVar
from typing import TYPE_CHECKING

from fumehood.sandbox.link import Channel

if TYPE_CHECKING:
    from fumehood.sandbox.offers import Offers

Place = tuple[str, str | None]
"""An interpreter's language and context."""
served: ContextVar[tuple[Channel, ...]] = ContextVar("served", default=())
"""The cells that wait for the tool that is running here."""


class Notebook:
    def __init__(self) -> None:
        self.cells: list[Channel] = []
        self.is_suspect = False


class Notebooks(defaultdict[Place, Notebook]):
    def __init__(self) -> None:
        super().__init__(Notebook)
        self.offers: Offers | None = None
        self.calls_running = 0
        """Those that have outlasted their cells too."""

    @property
    def interpreter_is_suspect(self) -> bool:
        return self["python", None].is_suspect

    @interpreter_is_suspect.setter
    def interpreter_is_suspect(self, is_suspect: bool) -> None:
        self["python", None].is_suspect = is_suspect
