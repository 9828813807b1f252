"""Values as JSON. A large one is written a piece at a time, so that other requests go on meanwhile."""

import asyncio
import json
import math
from base64 import b64encode
from collections.abc import AsyncIterator, Iterator
from datetime import date, time, timedelta
from itertools import chain
from json.encoder import encode_basestring_ascii as quoted

from msgspec import Struct
from msgspec.structs import asdict
from starlette.responses import Response, StreamingResponse

from fumehood.wire.values import MAX_DEPTH

_PIECE, _WORK, _DEEPEST = 1 << 16, 64, MAX_DEPTH + 5
_LONGEST_INTEGER = 14000
"""In bits: near the most that Python turns into decimal digits, or reads from them."""


def answer(value: object, status: int = 200) -> Response:
    """In ASCII, which has a spelling for a lone surrogate."""
    pieces = _gathered(_spelled(value, 0))
    first, second = next(pieces), next(pieces)
    if not second:
        return Response(first, status, media_type="application/json")

    async def stream() -> AsyncIterator[str]:
        for piece in filter(None, chain((first, second), pieces)):
            yield piece
            await asyncio.sleep(0)

    return StreamingResponse(stream(), status, media_type="application/json")


def _gathered(words: Iterator[str]) -> Iterator[str]:
    """A piece is bounded in bytes and in work, and the last is empty."""
    held, size = [], 0
    for word in words:
        held.append(word)
        if (size := size + len(word) + _WORK) >= _PIECE:
            yield "".join(held)
            held, size = [], 0
    yield "".join(held)
    yield ""


def _spelled(value: object, depth: int) -> Iterator[str]:
    if depth > _DEEPEST:  # Our guest sends no such thing, but a cell can replace it.
        yield '"..."'
    elif isinstance(value, dict | Struct):
        yield "{"
        for number, (key, entry) in enumerate(
            (asdict(value) if isinstance(value, Struct) else value).items()
        ):
            yield f"{',' * bool(number)}{quoted(_name(key))}:"
            yield from _spelled(entry, depth + 1)
        yield "}"
    elif isinstance(value, list | tuple | set | frozenset):
        yield "["
        for number, entry in enumerate(value):
            yield "," * bool(number)
            yield from _spelled(entry, depth + 1)
        yield "]"
    elif isinstance(value, str) and len(value) > _PIECE:
        yield '"'
        yield from (quoted(value[at : at + _PIECE])[1:-1] for at in range(0, len(value), _PIECE))
        yield '"'
    elif isinstance(value, bytes | bytearray):
        step = 3 * _PIECE
        yield '"'
        yield from (b64encode(value[at : at + step]).decode() for at in range(0, len(value), step))
        yield '"'
    else:
        yield _scalar(value)


def _name(key: object) -> str:
    try:
        return str(key)
    except (ValueError, RecursionError):  # A huge integer, or tuples nested without end.
        return "..."


def _scalar(value: object) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case int():
            return str(value) if value.bit_length() <= _LONGEST_INTEGER else quoted(hex(value))
        case float():
            return repr(value) if math.isfinite(value) else quoted(json.dumps(value))
        case date() | time():
            return quoted(value.isoformat())
        case timedelta():
            return repr(value.total_seconds())
    return quoted(str(value))
