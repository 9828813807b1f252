"""Between Monty and the lines that the caller reads: values, errors, and which calls are awaited."""

import ast
import re
from typing import Any, get_args

import pydantic_monty as monty

from fumehood.guest.tracebacks import LONGEST_TEXT
from fumehood.wire import values

_KNOWN_ERRORS = frozenset(get_args(monty.ExcType))


def fits(value: object, room: int) -> bool:
    return room_after(value, room) >= 0


def room_after(value: object, room: int) -> int:
    """Each appearance of a part counts, since sixty nested pairs of one list would never finish packing."""
    pending = [value]
    while pending and room >= 0:
        match part := pending.pop():
            case str() | bytes() | bytearray():
                room -= len(part)
            case int():
                room -= part.bit_length() // 4
            case monty.MontyClassProxy():
                pending.append(part.attributes)
            case BaseException():
                pending.append(part.args)
            case dict():
                room -= 2 * len(part)
                pending += (*part, *part.values())
            case list() | tuple() | set() | frozenset():
                room -= len(part)
                pending += part
    return room


def is_unicode(line: bytes) -> bool:
    try:
        line.decode()
    except UnicodeDecodeError:
        return False
    return True


def plain(value: object) -> Any:
    try:
        return values.pack(value, _text)
    except (values.TooDeep, RecursionError):
        return f"<a {type(value).__name__} nested more than {values.MAX_DEPTH} deep>"


def _text(value: object) -> str:
    if isinstance(value, monty.MontyClassProxy):
        fields = ", ".join(f"{name}={field!r}" for name, field in value.attributes.items())
        return f"{value.name}({fields})" if value.is_dataclass else f"<{value.name} object>"
    return f"<{value.kind} {value.name}>" if isinstance(value, monty.MontyStdTypeProxy) else repr(value)


def argument(value: object) -> Any:
    if isinstance(value, monty.MontyClassProxy) and value.is_dataclass:
        return values.pack(value.attributes, argument)
    kind = value.name if isinstance(value, monty.MontyClassProxy) else type(value).__name__
    raise TypeError(f"a tool takes plain data, and a {kind} is not that")


def refusal(error: TypeError | ValueError) -> dict[str, str]:
    """Plain data, since it may be saved with a paused cell."""
    return {"exc_type": "TypeError" if isinstance(error, TypeError) else "ValueError", "message": str(error)}


def raised(answer: list[Any]) -> tuple[str, Any]:
    """The host's name for a call's failure, and the nearest that Monty has, which subclasses no exception."""
    if answer[0] == "denied":
        return "Denied", {"exc_type": "PermissionError", "message": f"denied by {answer[1]}: {answer[2]}"}
    _, name, message, builtin = answer
    return name, {"exc_type": builtin if builtin in _KNOWN_ERRORS else "Exception", "message": message}


def described(error: monty.MontyError) -> list[str]:
    inner = error.exception()
    text = error.display() if hasattr(error, "display") else ""
    text = re.sub(r'File "<python-input-(\d+)>"', r'File "<cell \1>"', text[-LONGEST_TEXT:])
    return [type(inner).__name__, str(inner)[:LONGEST_TEXT], text]


def awaited_calls(code: str) -> list[tuple[int, int]]:
    """Their spans, in bytes. A tool called there must give an awaitable, as it does on other back ends."""
    if "await" not in code and "asyncio" not in code:
        return []
    from fumehood.guest.awaiting import rewrite

    try:
        rewrite(tree := ast.parse(code), {})
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    starts = [0]
    for line in code.encode().splitlines(keepends=True):
        starts.append(starts[-1] + len(line))
    spans = []
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Call(ast.Name("__awaited__")), end_lineno=int(last), end_col_offset=int(end)):
                spans.append((starts[node.lineno - 1] + node.col_offset, starts[last - 1] + end))
    return spans
