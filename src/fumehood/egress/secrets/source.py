"""What every source of a secret offers."""

import math
from typing import NamedTuple

LONGEST = 16384
PATIENCE_SECONDS = 30.0


class Unreadable(Exception):
    """Why a source gave no value. The message never quotes what the source said."""


class Reading(NamedTuple):
    data: bytes
    lifetime: float = math.inf


class Source:
    def __init__(self, where: str, writable: tuple[str, ...]) -> None:
        self.where, self.writable = where, writable

    @property
    def files(self) -> tuple[str, ...]:
        """The host's files that hold the value or a way to it."""
        return ()

    @property
    def variables(self) -> tuple[str, ...]:
        """The host's variables that do."""
        return ()

    def read(self) -> Reading:
        raise NotImplementedError

    def version(self) -> object:
        """Something quick to get that changes when the value does."""
        return None


def field(document: object, key: str, owner: str) -> bytes:
    if not isinstance(document, dict) or key not in document:
        raise Unreadable(f"{owner} has no field {key!r}")
    if not isinstance(value := document[key], str):
        raise Unreadable(f"the field {key!r} of {owner} is not a string")
    return value.encode()
