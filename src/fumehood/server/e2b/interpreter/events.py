"""A cell's result as E2B's events. All of it is the sandbox's word: what has the wrong shape is left out.

Only what the output filters have read is taken. They read no `kind` or `mime`, and no picture's bytes.
"""

import base64
import datetime
import json
import math
import time
from collections.abc import Iterator
from typing import Any

from fumehood.sandbox.results import Output, Result
from fumehood.sandbox.screening import TABLE
from fumehood.server.e2b.interpreter import charts

Event = dict[str, Any]
_TEXTS = {
    "text/html": "html",
    "text/markdown": "markdown",
    "image/svg+xml": "svg",
    "text/latex": "latex",
    "application/javascript": "javascript",
}
_PICTURES = {"image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf"}
_END = {"type": "end_of_execution"}
_DEEPEST, _LONGEST_INTEGER = 100, 10_000


def _lines(*events: Event) -> bytes:
    """In ASCII, since the SDKs also split lines at Unicode's separators."""
    return "".join(json.dumps(event, allow_nan=False) + "\n" for event in events).encode()


KEEP_ALIVE = _lines({"type": "keepalive"})


def printed(kind: str, text: str) -> bytes:
    return _lines(_printed(kind, text))


def failure(name: str, message: str) -> bytes:
    return _lines(_error(name, message), _END)


def of(result: Result, count: int, with_streams: bool) -> bytes:
    texts = [("stdout", result.stdout), ("stderr", result.stderr)] if with_streams else []
    texts += (("stderr", f"fumehood: {remark}\n") for remark in _remarks(result))
    return _lines(
        {"type": "number_of_executions", "execution_count": count},
        *(_printed(kind, text) for kind, text in texts if text),
        *_results(result.outputs),
        *_errors(result),
        _END,
    )


def _printed(kind: str, text: str) -> Event:
    return {"type": kind, "text": text, "timestamp": time.time_ns()}


def _error(name: str, message: str, traceback: str = "") -> Event:
    return {"type": "error", "name": name, "value": message, "traceback": traceback}


def _remarks(result: Result) -> Iterator[str]:
    yield from (f"denied by {denial.rule}: {denial.reason}" for denial in result.denials)
    if result.state_lost:
        yield "the interpreter has ended, and its variables with it"


def _errors(result: Result) -> Iterator[Event]:
    if error := result.error:
        yield _error(error.name, error.message, error.traceback)
    elif result.limit == "output":
        yield _error("OutputLimitError", "the cell's output is more than limits.output, so some is left out")
    elif not result.ok:
        limit = f", and met its {result.limit} limit" * bool(result.limit)
        yield _error("ExitStatus", f"the cell ended with status {result.exit_code}{limit}")


def _results(outputs: list[Output]) -> list[Event]:
    """The text of each thing comes first, and its other formats follow."""
    found: list[Event] = []
    is_withheld = False
    for output in outputs:
        if output.kind in ("result", "display"):
            text = output.data if isinstance(output.data, str) and output.data else None
            found.append({"type": "result", "is_main_result": output.kind == "result", "text": text})
            is_withheld = False
        elif found and not is_withheld:
            formats = _formats(output)
            if is_withheld := output.text == TABLE:  # In text and HTML, its cells are far from their names.
                formats["text"] = TABLE
            if "extra" in formats:
                formats["extra"] |= found[-1].get("extra", {})
            found[-1] |= formats
    return found


def _formats(output: Output) -> Event:
    match output.kind, output.data:
        case "image", bytes(data) if output.mime in _PICTURES:
            return {_PICTURES[output.mime]: base64.b64encode(data).decode()}
        case "text", str(text) if output.mime in _TEXTS:
            return {_TEXTS[output.mime]: text}
        case "text", data if output.mime == "application/json":
            return {"json": _json(data)}
        case "extra", dict(data):
            return {"extra": _json(data)}
        case "chart", data:
            return {"chart": _json(charts.checked(data))}
        case "table", {"columns": list(columns), "rows": list(rows), "shape": (int(height), int(width))}:
            return _table(columns, rows, height, width)
    return {}


def _table(columns: list[Any], rows: list[Any], height: int, width: int) -> Event:
    if not all(isinstance(row, list) and len(row) == len(columns) for row in rows):
        return {}
    data = {_key(name): [_json(row[at]) for row in rows] for at, name in enumerate(columns)}
    if (height, width) == (len(rows), len(columns)):
        return {"data": data}
    return {"data": data, "extra": {"truncated_from": {"rows": _json(height), "columns": _json(width)}}}


def _json(value: Any, depth: int = 0) -> Any:
    """Plain data in JSON's own types."""
    if depth > _DEEPEST:
        return None
    match value:
        case None | str():
            return value
        case int():
            return value if value.bit_length() < _LONGEST_INTEGER else hex(value)
        case float():
            return value if math.isfinite(value) else None
        case dict():
            return {_key(key): _json(item, depth + 1) for key, item in value.items()}
        case list() | tuple() | set() | frozenset():
            return [_json(item, depth + 1) for item in value]
        case bytes() | bytearray():
            return value.decode(errors="replace")
        case datetime.date() | datetime.time():
            return value.isoformat()
    return str(value)


def _key(key: object) -> str:
    return plain if isinstance(plain := _json(key), str) else json.dumps(plain)
