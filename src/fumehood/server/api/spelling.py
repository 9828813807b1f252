"""Values as JSON. A large one is written a piece at a time, so that other requests go on meanwhile."""

import asyncio
import json
import math
from base64 import b64encode
from collections.abc import AsyncIterator, Iterator
from datetime import date, time, timedelta

from msgspec import Struct
from msgspec.structs import asdict
from starlette.responses import Response, StreamingResponse

from fumehood.wire.values import MAX_DEPTH

_PIECE, _DEEPEST = 1 << 16, MAX_DEPTH + 5
_LONGEST_INTEGER = 14000
"""In bits: near the most that Python turns into decimal digits, or reads from them."""


def answer(value: object, status: int = 200) -> Response:
    """In ASCII, which has a spelling for a lone surrogate."""
    pieces = _gathered(_spelled(value, 0))
    if len(first := next(pieces)) < _PIECE:
        return Response(first, status, media_type="application/json")

    async def stream() -> AsyncIterator[str]:
        yield first
        for piece in pieces:
            await asyncio.sleep(0)
            yield piece

    return StreamingResponse(stream(), status, media_type="application/json")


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
    if depth > _DEEPEST:  # Our guest sends no such thing, but a cell can replace it.
        yield '"..."'
    elif isinstance(value, Struct):
        yield from _spelled(asdict(value), depth)
    elif isinstance(value, dict):
        yield "{"
        for number, (key, entry) in enumerate(value.items()):
            name = key if isinstance(key, str) else _name(key)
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


def _name(key: object) -> str:
    try:
        return str(key)
    except (ValueError, RecursionError):  # A huge integer, or tuples nested without end.
        return "..."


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
