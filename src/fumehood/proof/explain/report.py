"""What `explain` finds, as plain values. The JSON output is exactly these."""

from typing import Literal

from msgspec import Struct


class Line(Struct, frozen=True):
    """One thing that a hijacked agent can or cannot do."""

    verb: str
    can: bool
    kind: str
    """A fixed name for the sort of line, for programs."""
    text: str
    items: tuple[str, ...] = ()
    promises: tuple[str, ...] = ()
    detail: dict[str, object] = {}


class Enforcement(Struct, frozen=True):
    level: Literal["enforced", "watched", "unkept", "waived", "unknown"]
    how: str
    remedy: str = ""

    @property
    def is_missing(self) -> bool:
        return self.level in ("unkept", "waived")


class Danger(Struct, frozen=True):
    kind: str
    text: str
    items: tuple[str, ...]
    remedy: str


class Report(Struct, frozen=True):
    backend: str | None
    workspace: str | None
    digest: str
    refusals: list[str]
    """Why no sandbox would start here under this policy."""
    notes: list[str]
    lines: list[Line]
    promises: dict[str, Enforcement]
    warnings: list[Danger]
    not_promised: dict[str, str]


class Change(Struct, frozen=True):
    key: str
    text: str
    """What one policy allows and the other does not. It reads on from "it can"."""


class Comparison(Struct, frozen=True):
    wider: bool
    widens: list[Change]
    narrows: list[Change]
