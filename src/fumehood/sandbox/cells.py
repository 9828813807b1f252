"""Cells: Python that runs in the sandbox's lasting interpreter, with plain data in and out."""

import hashlib
import keyword
import time
from collections.abc import Mapping
from typing import Any, NoReturn

import msgspec

from fumehood import wire
from fumehood.errors import SandboxError, Unsupported
from fumehood.gate import Action
from fumehood.sandbox.core import Core
from fumehood.sandbox.execution import CEILING, Execution, Listener, Timeout, seconds_allowed, summarise
from fumehood.sandbox.results import CellError, Output, Result, Usage
from fumehood.sandbox.sources import Feed
from fumehood.sandbox.steps import Steps, Until
from fumehood.wire import values

_RECORDED_CODE = 2000
_LEAST_REPLY_ROOM = 1 << 20
_Reply = tuple[Any, tuple[str, str, str] | None, list[tuple[str, str, Any, str]], bool, float]
_INTERRUPTING = ("time", "cpu", "output")
_STOPPED_BY = {
    "time": "TimeoutError",
    "cpu": "TimeoutError",
    "output": "OutputLimitError",
    "memory": "MemoryError",
}


def run_code(
    core: Core,
    code: str,
    language: str,
    inputs: Mapping[str, object] | None,
    timeout: Timeout,
    listeners: tuple[Listener, Listener],
) -> Steps[Result]:
    if language != "python":
        raise Unsupported(f"cells run Python, not {language!r}; use run() for other programs")
    if not isinstance(code, str):
        raise TypeError(f"code must be a str, not {type(code).__name__}")
    for listener in listeners:
        if listener is not None and not callable(listener):
            raise TypeError(f"on_stdout and on_stderr take a function, not a {type(listener).__name__}")
    seconds = seconds_allowed(core, timeout)
    room = max(core.policy.limits.output or CEILING, _LEAST_REPLY_ROOM)
    feed = Feed(values.line([code, None if inputs is None else _pack(inputs), room]))
    what: dict[str, object] = {"code": code[:_RECORDED_CODE]}
    if len(code) > _RECORDED_CODE:
        what["sha256"] = hashlib.sha256(code.encode(errors="surrogatepass")).hexdigest()
    if inputs:
        what["inputs"] = list(inputs)
    return core.act(Action("run_code", what), _cell(core, feed, seconds, room, listeners), summarise)


def _cell(
    core: Core, feed: Feed, seconds: float | None, room: int, listeners: tuple[Listener, Listener]
) -> Steps[Result]:
    execution = Execution(core, {"job": "cell", "fresh": core.interpreter_is_suspect}, seconds, listeners)
    execution.reply_room, core.interpreter_is_suspect = room, False
    earlier, core.last_cell = core.last_cell, execution.channel
    if earlier and not earlier.over():  # Cells take turns, and a cell's time starts with its own.
        try:
            yield Until(earlier.over)
        except BaseException:
            execution.channel.abandon()
            if core.last_cell is execution.channel:
                core.last_cell = earlier
            raise
        execution.start_clock()
    yield from execution.run(feed, close_input=False)
    # A cell that was cancelled had no result in which to say that it took the state with it.
    result = _result(core, execution, bool(earlier and earlier.ending and earlier.ending.state_lost))
    if result.state_lost and core.last_cell is execution.channel:
        core.last_cell = None
    return result


def _result(core: Core, execution: Execution, lost_earlier: bool) -> Result:
    line, value, failure, outputs, cut, cpu_time = execution.captured[wire.REPLY], None, None, [], False, 0.0
    answered = line.endswith(b"\n")
    if answered:
        try:
            value, failure, outputs, cut, cpu_time = msgspec.convert(values.unpack(bytes(line)), _Reply)
        except (ValueError, msgspec.ValidationError):
            core.interpreter_is_suspect = True
            raise SandboxError(
                "the cell's interpreter sent a malformed reply; the next cell gets a new one"
            ) from None
    ending = execution.conclude(f"{failure[0]}: {failure[1][-500:]}" if failure else "")
    error, limit = failure and CellError(*failure), execution.limit
    stopped = error.name == "KeyboardInterrupt" if error else limit in _INTERRUPTING
    if limit and (stopped or not answered):
        message = f"the cell was stopped at its {limit} limit"
        error = CellError(
            _STOPPED_BY.get(limit, "InterpreterDied"), message, error.traceback if error else ""
        )
    elif not answered:
        error = CellError("InterpreterDied", f"the interpreter ended with status {ending.exit_code}", "")
    return Result(
        exit_code=ending.exit_code or int(error is not None),
        stdout_bytes=bytes(execution.captured[wire.STDOUT]),
        stderr_bytes=bytes(execution.captured[wire.STDERR]),
        value=value,
        error=error,
        outputs=[Output(*output) for output in outputs],
        truncated=execution.truncated or cut,
        state_lost=ending.state_lost or lost_earlier,
        limit=limit or ("output" if cut else None),
        usage=Usage(time.monotonic() - execution.started, cpu_time),
    )


def _pack(inputs: Mapping[str, object]) -> object:
    if not isinstance(inputs, Mapping):
        raise TypeError(f"inputs must map names to values, and is a {type(inputs).__name__}")
    packed: list[object] = []
    for name, value in inputs.items():
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
            raise ValueError(f"inputs become variables, and {name!r} cannot be the name of one")
        try:
            packed += [name, values.pack(value, _refuse)]
        except (TypeError, values.TooDeep) as error:
            raise TypeError(f"inputs[{name!r}] is not plain data: {error}") from None
    return {"dict": packed}


def _refuse(value: object) -> NoReturn:
    raise TypeError(f"it holds a {type(value).__name__}. Convert it, or write it to a file in the sandbox")
