"""A cell that may call the session's tools. Whatever it sends is, at most, a call through the gate.

A call is one line, `NUMBER [name, positional, named]`, and its answer is `NUMBER` and one of

    ["ok", value]    ["denied", rule, reason]    ["error", name, message, nearest built-in class]

Each call is driven aside, so that the cell's output and its deadline never wait for a tool. A tool that has
started runs to its end; if the cell has ended by then, its answer is dropped.
"""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fumehood import wire
from fumehood.decision import Decision
from fumehood.errors import AuditError, Denied
from fumehood.gate.calls import Call
from fumehood.gate.plain import SCALARS, plain
from fumehood.gate.session import Session
from fumehood.sandbox import languages
from fumehood.sandbox.core import Core
from fumehood.sandbox.execution import Execution, Listener
from fumehood.sandbox.link import Ending
from fumehood.sandbox.notebooks import served
from fumehood.sandbox.steps import Aside, Steps
from fumehood.wire import values

MOST_REFUSALS = 1000
_MOST_REPORTED = 100
_MOST_RUNNING = 4 * wire.MOST_CALLS
_LONGEST_NUMBER = 20


class _Unanswerable(Exception):
    """The request never reached the gate. Its arguments are the error's name and message."""


class CallingExecution(Execution):
    def __init__(
        self,
        core: Core,
        request: dict[str, Any],
        seconds: float | None,
        listeners: tuple[Listener, Listener],
        session: Session,
    ) -> None:
        super().__init__(core, request, seconds, listeners)
        self._session, self._language = session, request["language"]
        self.channel.may_call = True
        self._held = bytearray()
        self._arrived: deque[bytes] = deque()
        self._answers: deque[memoryview] = deque()
        self._unanswered = self._refusals = self._questions = 0
        self._denials: list[Decision] = []
        self._patience, self._asked_at = session.policy.approvals.timeout, 0.0

    def take_calls(self, data: bytes) -> None:
        self._held += data
        if b"\n" in data:
            *lines, self._held = self._held.split(b"\n", wire.MOST_CALLS + 1)
            self._arrived += map(bytes, lines)
            self._unanswered += len(lines)
        longest = max(map(len, (self._held, *self._arrived)))
        if self._unanswered > wire.MOST_CALLS or longest > wire.LONGEST_CALL + _LONGEST_NUMBER + 1:
            self._arrived.clear()
            self._held.clear()
            self.core.break_off("the sandbox sent more or larger tool calls than it may, and was ended")

    def wait(self, ready: Callable[[], object]) -> Steps[None]:
        while self._arrived:
            yield Aside(self._serve(self._arrived.popleft()))
        if self._answers:
            self._send()
        yield from super().wait(lambda: ready() or (self._answers and self.channel.credit > 0))

    def conclude(self, error: str = "") -> Ending:
        ending = super().conclude(error)
        self.denials = self._denials + self.denials
        return ending

    def _is_moot(self) -> bool:
        return bool(self.channel.over() or self.channel.abandoned or self.limit)

    def _serve(self, line: bytes) -> Steps[None]:
        number, _, request = line.partition(b" ")
        if self._is_moot():
            return
        served.set((*served.get(), self.channel))
        self.core.notebooks.calls_running += 1
        try:
            answer = self._encoded((yield from self._answer(request)))
        finally:
            self.core.notebooks.calls_running -= 1
        self._answers.append(memoryview(b"%b %b" % (number[:_LONGEST_NUMBER], answer)))
        self._send()

    def _answer(self, request: bytes) -> Steps[list[Any]]:
        try:
            return ["ok", (yield from self._run(self._call(request)))]
        except Denied as denied:
            if not self._is_moot() and len(self._denials) < _MOST_REPORTED:
                self._denials.append(denied.decision)
            self._count_refusal()
            return ["denied", *denied.decision[1:]]
        except _Unanswerable as problem:
            self._count_refusal()
            return _error(*problem.args)
        except AuditError:  # Its message tells of the host's folders.
            self._count_refusal()
            return _error("ToolError", "the call cannot be recorded in the audit log, so it did not run")
        except BaseException as raised:
            if self._is_moot() and not isinstance(raised, Exception):
                raise
            return _described(raised)

    def _call(self, request: bytes) -> Call:
        if self.core.notebooks.calls_running > _MOST_RUNNING:
            raise _Unanswerable("ToolError", "too many calls of earlier cells are still running")
        try:
            name, placed, named = _parse(request)
            if not (entry := self._session._gate._tools.get(name)):
                return Call(self._session, name, named)
            if self._language == "bash":
                placed, named = languages.bash_arguments(entry.function, placed)
                _check_depth([placed, named])
            return Call(self._session, name, entry.function.by_name(placed, named))
        except (TypeError, ValueError, RecursionError) as error:
            raise _Unanswerable("TypeError", str(error)[:500], "TypeError") from None

    def _run(self, call: Call) -> Steps[Any]:
        """Its steps as they are, but with the cell's clock stopped during a question."""
        steps = call.run(self.core.trail, self._is_moot)
        try:
            step = next(steps)
            while True:
                if is_asking := call.is_asking:
                    self._count_questions(+1)
                resume: Callable[[Any], Any]
                try:
                    resume, answer = steps.send, (yield step)
                except BaseException as error:
                    resume, answer = steps.throw, error
                if is_asking:
                    self._count_questions(-1)
                step = resume(answer)
        except StopIteration as stop:
            return stop.value

    def _count_questions(self, change: int) -> None:
        """The first lends the cell all that is left of its patience, and the last takes back the rest."""
        self._questions += change
        if not self.deadline or self._questions != (change > 0):
            return
        if change > 0:
            self._asked_at = time.monotonic()
        else:
            self._patience = max(self._patience - (time.monotonic() - self._asked_at), 0)
        self.deadline += change * self._patience
        self.channel.control(extend=change * self._patience)

    def _count_refusal(self) -> None:
        self._refusals += 1
        if self._refusals >= MOST_REFUSALS and not self.limit:
            self.stop_at("denials")

    def _encoded(self, answer: list[Any]) -> bytes:
        try:
            is_plain = type(answer[1]) in SCALARS
            data = self.core.scrubbed(answer if is_plain else plain(answer, text_keys=False))
            if self._language == "bash":
                data = ["ok", languages.bash_output(data[1])] if data[0] == "ok" else data
            packed = values.pack(data, repr)
            line = values.line(languages.for_node(packed) if self._language == "javascript" else packed)
        except Exception as error:
            return values.line(
                _error("ToolError", f"the tool ran, but its result cannot cross: {_brief(error)}")
            )
        if len(line) > self.reply_room:
            return values.line(
                _error("ToolError", "the tool ran, but its result is larger than limits.output")
            )
        return line

    def _send(self) -> None:
        answers, channel = self._answers, self.channel
        if self._is_moot():
            answers.clear()
        while answers and channel.credit > 0:
            channel.write(bytes(answers[0][: wire.CHUNK]))
            if rest := answers[0][wire.CHUNK :]:
                answers[0] = rest
            else:
                answers.popleft()
                self._unanswered -= 1


def _parse(request: bytes) -> tuple[str, list[Any], dict[str, Any]]:
    match values.unpack(request):
        case [str(name), list(placed), dict() | None as named]:
            if request.count(b"[") > values.MAX_DEPTH:
                _check_depth([placed, named])
            return name, placed, named or {}
    raise ValueError("that is not a tool call")


def _check_depth(arguments: object) -> None:
    try:
        values.pack(arguments, repr)
    except values.TooDeep:
        raise ValueError(f"the arguments are nested more than {values.MAX_DEPTH} deep") from None


def _error(name: str, message: str, builtin: str = "") -> list[Any]:
    return ["error", name, message, builtin]


def _brief(error: Exception) -> str:
    """Only our own words, which name a type and no value."""
    return str(error) if str(error).endswith("is not plain data") else type(error).__name__


def _described(raised: BaseException) -> list[Any]:
    message = "<its message cannot be printed>"
    with suppress(Exception):
        message = str(raised)
    builtin = next(kind for kind in type(raised).__mro__ if kind.__module__ == "builtins")
    is_usable = issubclass(builtin, Exception) and not issubclass(builtin, ExceptionGroup | StopIteration)
    return _error(type(raised).__name__, message, builtin.__name__ if is_usable else "")
