"""What a client may put in an OPEN or an order. A real guest trusts these, so none goes on as it came."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

MOST_VALUES = 200_000
Seconds = Annotated[float, Meta(gt=0, lt=1e9)]
Size = tuple[int, int]
Language = Literal["python", "javascript", "bash"]


class _Strict(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="job"):
    pass


class Timed(_Strict, frozen=True, kw_only=True):
    time: Seconds | None = None
    cpu_time: Seconds | None = None
    """It came with the policy, which the server has."""
    live: bool = False
    """Whether anyone listens to the output as it comes."""


class Command(Timed, frozen=True, kw_only=True, tag="command"):
    command: str | list[str]
    cwd: str | None = None
    env: dict[str, str] | None = None
    stdin: bool = False
    terminal: Size | bool | None = None
    """Only `spawn` gives it."""
    piped: tuple[Literal[0, 1, 2], ...] = ()
    merged: bool = False
    held: bool = False


class EndContext(Timed, frozen=True, kw_only=True, tag="end_context"):
    context: str
    languages: Annotated[tuple[Language, ...], Meta(max_length=3)]


class Cell(Timed, frozen=True, kw_only=True, tag="cell"):
    language: Language
    context: str | None = None
    fresh: bool = False
    tools: bool = False


class File(_Strict, frozen=True, kw_only=True, tag="file"):
    call: Literal["read", "write", "list", "stat", "realpath", "folder", "link", "move", "remove"]
    path: str
    to: str = ""
    target: str = ""
    mode: Annotated[int, Meta(ge=0, le=0o777)] | None = None
    replace: bool = False
    recursive: bool = False
    follow: bool = False


class Order(Struct, frozen=True, forbid_unknown_fields=True):
    stop: bool = False
    signal: int | str | None = None
    resize: Size | None = None
    hang_up: Literal[9, 10] | None = None
    extend: float | None = None


def count_values(line: bytes) -> int:
    """Roughly, and without building them: each costs microseconds of the loop that all tenants share."""
    outside = b"".join(line.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    return sum(map(outside.count, (b",", b"[", b"{")))


def parse(fields: object, kind: Any) -> Any:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"the server does not understand this request: {error!s:.200}") from None
