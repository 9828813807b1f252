"""Cells: Python that runs in the sandbox's lasting interpreter, with plain data in and out."""

import keyword
import time
from collections.abc import Mapping
from typing import Any, NoReturn

import msgspec

from fumehood import wire
from fumehood.errors import SandboxError, Unsupported
from fumehood.gate.actions import Action
from fumehood.sandbox.core import Core
from fumehood.sandbox.execution import CEILING, Execution, Listener, Timeout, seconds_allowed, summarise
from fumehood.sandbox.link import Channel
from fumehood.sandbox.results import CellError, Output, Result, Usage
from fumehood.sandbox.sources import Feed
from fumehood.sandbox.steps import Steps, Until
from fumehood.wire import values

_RECORDED_CODE = 2000
_LEAST_REPLY_ROOM = 1 << 20
_INTERRUPTING = ("time", "cpu", "output")
_STOPPED_BY = {
    "time": "TimeoutError",
    "cpu": "TimeoutError",
    "output": "OutputLimitError",
    "memory": "MemoryError",
}


class _Reply(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    value: Any
    failure: tuple[str, str, str] | None
    outputs: list[tuple[str, str, Any, str]]
    cut: bool
    cpu_time: float


_UNANSWERED = _Reply(None, None, [], False, 0.0)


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
        import hashlib

        what["sha256"] = hashlib.sha256(code.encode(errors="surrogatepass")).hexdigest()
    if inputs:
        what["inputs"] = list(inputs)
    return core.act(
        Action("run_code", what, language=language), _cell(core, feed, seconds, room, listeners), summarise
    )


def _cell(
    core: Core, feed: Feed, seconds: float | None, room: int, listeners: tuple[Listener, Listener]
) -> Steps[Result]:
    earlier = core.notebooks.cells
    execution = yield from _turn(core, seconds, listeners)
    try:
        execution.reply_room = room
        yield from execution.run(feed, close_input=False)
    except BaseException:
        execution.channel.abandon()
        raise
    return _result(core, execution, any(map(_lost_unreported, earlier)))


def unreported_turn(core: Core) -> Steps[Execution]:
    """For work that has no `Result`. Abandon its channel at the end, and the next cell reports a loss."""
    earlier = core.notebooks.cells
    execution = yield from _turn(core, core.policy.limits.time, (None, None))
    core.notebooks.cells = [*filter(_lost_unreported, earlier), *core.notebooks.cells]
    return execution


def _turn(core: Core, seconds: float | None, listeners: tuple[Listener, Listener]) -> Steps[Execution]:
    ahead = [cell for cell in core.notebooks.cells if not cell.over()]
    execution = Execution(
        core, {"job": "cell", "fresh": core.notebooks.interpreter_is_suspect}, seconds, listeners
    )
    try:
        core.notebooks.interpreter_is_suspect = False
        core.notebooks.cells = [*ahead, execution.channel]
        if ahead:  # Cells take turns, and a cell's time starts with its own.
            yield Until(lambda: all(cell.over() for cell in ahead))
            core.notebooks.cells = [cell for cell in core.notebooks.cells if cell not in ahead]
            execution.start_clock()
    except BaseException:
        execution.channel.abandon()
        raise
    return execution


def _lost_unreported(cell: Channel) -> bool:
    """A cell that was cancelled had no result in which to say that it took the state with it."""
    return bool(cell.abandoned and cell.ending and cell.ending.state_lost)


def _result(core: Core, execution: Execution, lost_earlier: bool) -> Result:
    line = execution.captured[wire.REPLY]
    answered = line.endswith(b"\n")
    try:
        reply = msgspec.convert(values.unpack(line), _Reply) if answered else _UNANSWERED
    except (ValueError, msgspec.ValidationError):
        core.notebooks.interpreter_is_suspect = True
        raise SandboxError(
            "the cell's interpreter sent a malformed reply; the next cell gets a new one"
        ) from None
    failure = reply.failure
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
        value=reply.value,
        error=error,
        outputs=[Output(*output) for output in reply.outputs] if reply.outputs else [],
        truncated=execution.truncated or reply.cut,
        state_lost=ending.state_lost or lost_earlier,
        denials=execution.denials,
        hints=execution.hints,
        limit=limit or ("output" if reply.cut else None),
        usage=Usage(time.monotonic() - execution.started, reply.cpu_time),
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
