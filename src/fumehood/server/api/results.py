"""A `Result` as JSON. A large one is written a piece at a time, so that other requests go on meanwhile."""

import asyncio
import json
import math
from base64 import b64encode
from collections.abc import AsyncIterator, Iterator
from datetime import date, time, timedelta
from typing import Any, Literal

from msgspec.structs import asdict
from pydantic import BaseModel, Field
from starlette.responses import Response, StreamingResponse

from fumehood.sandbox import results
from fumehood.wire.values import MAX_DEPTH

_PIECE = 1 << 16
_LONGEST_INTEGER = 14000
"""In bits: near the most that Python turns into decimal digits, or reads from them."""


class Decision(BaseModel):
    effect: Literal["allow", "ask", "deny"]
    rule: str
    reason: str


class CellError(BaseModel):
    name: str
    message: str
    traceback: str


class Output(BaseModel):
    kind: str = Field(description="image, table, html or text.")
    mime: str
    data: Any = Field(description="An image in Base64; a table's columns, index, rows and shape; or text.")
    text: str


class Spent(BaseModel):
    wall_time: float
    cpu_time: float


class Result(BaseModel):
    """What the workload does wrong is a result too, with `ok` false."""

    ok: bool
    exit_code: int
    stdout: str
    stderr: str
    stdout_bytes: str = Field(description="The exact bytes, in Base64.")
    stderr_bytes: str
    value: Any = Field(description="Of a cell's last expression.")
    error: CellError | None
    outputs: list[Output]
    truncated: bool
    state_lost: bool
    denials: list[Decision]
    limit: str | None = Field(description="time, cpu, memory, processes, disk, output or denials.")
    flags: list[Decision]
    labels: list[str]
    usage: Spent


def answer(result: results.Result) -> Response:
    fields = {name: getattr(result, name) for name in Result.model_fields} | {
        "error": result.error and asdict(result.error),
        "outputs": [asdict(output) for output in result.outputs],
        "denials": [decision._asdict() for decision in result.denials],
        "flags": [decision._asdict() for decision in result.flags],
        "labels": sorted(result.labels),
        "usage": asdict(result.usage),
    }
    pieces = _gathered(_spelled(fields, -3))
    if len(first := next(pieces)) < _PIECE:
        return Response(first, media_type="application/json")

    async def stream() -> AsyncIterator[str]:
        yield first
        for piece in pieces:
            await asyncio.sleep(0)
            yield piece

    return StreamingResponse(stream(), media_type="application/json")


def _gathered(words: Iterator[str]) -> Iterator[str]:
    """Only the last is shorter than a piece."""
    held, size = [], 0
    for word in words:
        held.append(word)
        if (size := size + len(word)) >= _PIECE:
            yield "".join(held)
            held, size = [], 0
    yield "".join(held)


def _spelled(value: object, depth: int) -> Iterator[str]:
    if depth > MAX_DEPTH:  # Our guest sends no such thing, but a cell can replace it.
        yield '"..."'
    elif isinstance(value, dict):
        yield "{"
        for number, (key, entry) in enumerate(value.items()):
            name = key if isinstance(key, str) else "".join(_spelled(key, depth + 1)).strip('"')
            yield f"{',' * bool(number)}{json.dumps(name)}:"
            yield from _spelled(entry, depth + 1)
        yield "}"
    elif isinstance(value, list | tuple | set | frozenset):
        yield "["
        for number, entry in enumerate(value):
            yield "," * bool(number)
            yield from _spelled(entry, depth + 1)
        yield "]"
    elif isinstance(value, str):
        yield '"'
        yield from (json.dumps(value[at : at + _PIECE])[1:-1] for at in range(0, len(value), _PIECE))
        yield '"'
    elif isinstance(value, bytes | bytearray):
        yield '"'
        yield from (
            b64encode(value[at : at + 3 * _PIECE]).decode() for at in range(0, len(value), 3 * _PIECE)
        )
        yield '"'
    else:
        yield json.dumps(_scalar(value))


def _scalar(value: object) -> object:
    match value:
        case int() if value.bit_length() > _LONGEST_INTEGER:
            return hex(value)
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case None | int() | float():
            return value
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
    return str(value)
