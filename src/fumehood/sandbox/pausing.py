"""Pause a Monty cell where the gate would ask a person, and resume it with the person's answer.

A resumed cell makes its call again, and the gate judges that as it would any other. The answer stands in for
the approver only at that first call, and only if it has the tool, arguments and rules that were shown.
"""

import copy
import hashlib
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from msgspec.structs import replace

from fumehood.audit.trail import Trail
from fumehood.backends.monty import saved as saved_form
from fumehood.backends.monty.backend import Paused
from fumehood.backends.monty.saved import Header
from fumehood.decision import Decision
from fumehood.errors import SandboxError
from fumehood.gate.actions import Action
from fumehood.gate.asking import Approval, Request
from fumehood.gate.calls import Call
from fumehood.gate.orders import Caller
from fumehood.gate.plain import plain
from fumehood.gate.session import Session
from fumehood.gate.steps import Steps as GateSteps
from fumehood.gate.verdicts import TOP_TIER
from fumehood.policy import Policy
from fumehood.sandbox import cells
from fumehood.sandbox.core import Core
from fumehood.sandbox.execution import Timeout, seconds_allowed, summarise
from fumehood.sandbox.offers import Offers
from fumehood.sandbox.results import CellError, Result
from fumehood.sandbox.steps import Blocking, Steps
from fumehood.sandbox.stopping import MOST_PAST
from fumehood.wire import values

if TYPE_CHECKING:
    from fumehood.backends.standin.instance import InterpreterInstance
    from fumehood.backends.standin.notebook import Notebook

_PLACE = ("python", None)


class Answer(NamedTuple):
    header: Header
    approval: Approval

    def covers(self, tool: str, digest: str, rules: tuple[str, ...]) -> bool:
        header = self.header
        return (header.tool, header.arguments) == (tool, digest) and set(rules) <= set(header.rules)


class Pause(NamedTuple):
    header: Header
    request: Request
    interpreter: bytes = b""

    def announce(self, result: Result) -> Steps[None]:
        saved = yield Blocking(lambda: saved_form.save(self.header, self.interpreter))
        raise Paused(self.request, saved, result)


class Pausing(Offers):
    def __init__(self, core: Core, session: Session, pauses: bool) -> None:
        super().__init__(session, core.policy)
        self._core: Core = weakref.proxy(core)  # So that a forgotten sandbox is still closed at once.
        self.pauses = pauses
        self._answer: Answer | None = None
        self._begun: dict[str, Pause] = {}

    @property
    def _notebook(self) -> "Notebook":
        return cast("InterpreterInstance", self._core.instance).notebook

    def call(self, name: str, arguments: dict[str, Any]) -> Call:
        call = _Call(self.session, name, arguments)
        call.pausing, call.answer, self._answer = self, self._answer, None
        return call

    def begin(self, pause: Pause) -> None:
        self._begun[pause.header.id] = pause
        self._notebook.pausing = pause.header.id

    def take(self, result: Result) -> tuple[Pause | None, Result]:
        """The pause that this cell has ended in, if it has. No cell knows a pause's id."""
        if not (result.error and (pause := self._begun.pop(result.error.message, None))):
            return None, result
        error = CellError("Paused", f"{pause.header.tool} awaits approval", "")
        denials = [each for each in result.denials if pause.header.id not in each.reason]
        interpreter = self._notebook.saved.pop(pause.header.id)
        return pause._replace(interpreter=interpreter), replace(result, error=error, denials=denials)

    def resume(
        self, saved: bytes, approval: bool | Approval, timeout: Timeout, listeners: cells.Listeners
    ) -> Steps[Result]:
        if not isinstance(saved, bytes | bytearray | memoryview):
            raise TypeError(f"saved must be the bytes of Paused.saved, not {type(saved).__name__}")
        approval = approval if isinstance(approval, Approval) else Approval(approval)
        if not isinstance(approval.granted, bool):
            raise TypeError("approval must be True, False or an Approval")
        if not all(listener is None or callable(listener) for listener in listeners):
            raise TypeError("on_stdout and on_stderr take a function")
        core, saved, seconds = self._core, bytes(saved), seconds_allowed(self._core, timeout)
        header, interpreter = yield Blocking(lambda: saved_form.read(saved))
        action = Action("run_code.resume", {"request": header.id, "tool": header.tool}, language="python")
        if refusal := self._refusal(header):
            core._record(action, refusal)

        def work() -> Steps[Result]:
            if not all(cell.over() for cell in core.notebooks[_PLACE].cells):
                raise SandboxError("a run cannot be resumed in a sandbox while a cell is running there")
            saved_form.spend(saved)  # With no yield from here to the cell's start, the first call is its own.
            for label, source in header.labels.items():
                core.mark(source, frozenset([label]))
            self._answer = answer = Answer(header, approval)
            try:
                packed = values.pack(interpreter, repr)
                return (yield from cells._cell(core, _PLACE, "", packed, seconds, listeners, None))
            finally:
                if self._answer is answer:
                    self._answer = None

        return (yield from core.act(action, work(), summarise))

    def _refusal(self, header: Header) -> Decision | None:
        if (header.user, header.tenant) != (self.session._caller.user, self.session._subject["tenant"]):
            return Decision.deny("session", "a paused run can be resumed only in a session of the same user")
        if _code_rules(self._core.policy) not in ("", header.code_rules):
            return Decision.deny(
                "code",
                "the run's cells were not judged by this policy's code.modules, code.ask_at and "
                "code.deny_at; resume it under those that it was paused under, or start again",
            )
        orders, earlier = self._core.board.current(), Caller(header.user, header.sessions)
        for stop in orders.past:
            if stop.covers(earlier) and stop.issued >= header.paused:
                return stop.refusal("it has ended the runs that were paused, so start again")
        if len(orders.past) >= MOST_PAST and all(stop.issued != header.last_lifted for stop in orders.past):
            return Decision.deny("stop", "too many stops have been lifted since the pause; start again")
        return orders.stopping(earlier)


class _Call(Call):
    pausing: Pausing
    answer: Answer | None

    def _prepare(self) -> Decision | None:
        """A no holds even if the gate would no longer ask."""
        if (refusal := super()._prepare()) or not self.answer or self.answer.approval.granted:
            return refusal
        header, (_, by) = self.answer
        return Decision.deny(header.rules[0], f"request {header.id} was refused" + f" by {by}" * bool(by))

    def _ask(
        self, trail: Trail, objection: Decision, moot: Callable[[], object]
    ) -> GateSteps[Decision | None]:
        rules, digest = tuple(ask.rule for ask in self._asks), _digest(self._shown())
        answer, self.answer, session = self.answer, None, self._session
        if answer and answer.covers(self._name, digest, rules):
            self._session = _answered(session, answer.approval)
        elif self.pausing.pauses and not moot():
            return self._pause(trail, objection, digest, rules)
        try:
            return (yield from super()._ask(trail, objection, moot))
        finally:
            self._session = session

    def _check(self) -> GateSteps[Decision | None]:
        self._session = self.pausing.session  # The user's own check must not hold the answer.
        return super()._check()

    def _pause(self, trail: Trail, objection: Decision, digest: str, rules: tuple[str, ...]) -> Decision:
        session, id, tier = self._session, os.urandom(8).hex(), self._tool.tier
        (user, sessions, _), tenant = session._caller, session._subject["tenant"]
        past = session._gate._board.current().past
        header = Header(
            id,
            user,
            tenant,
            sessions,
            dict(session._flow.labels),
            self._name,
            digest,
            rules,
            _code_rules(self.pausing._core.policy),
            past[-1].issued if past else None,
        )
        shown = plain(self._shown())
        request = Request(
            self._name,
            trail.scrub(shown) if trail.scrub else shown,
            objection.rule,
            objection.reason,
            user,
            session.id,
            session.task,
            tier,
            session.policy.approvals.second_person and tier == TOP_TIER,
            header.expires,
            id,
        )
        trail.decision("tool", self._what(trail) | {"request": id}, objection)
        self.pausing.begin(Pause(header, request))
        return Decision.deny(objection.rule, f"its cell is paused until request {id} is answered")


def _answered(session: Session, approval: Approval) -> Session:
    """The same session, whose approver gives this answer."""
    twin = copy.copy(session)
    twin._gate = copy.copy(session._gate)
    twin._gate._approver = lambda _: approval
    return twin


def _code_rules(policy: Policy) -> str:
    """Empty if it has none."""
    code = policy.code
    rules = code.ask_at, code.deny_at, None if code.modules is None else sorted(code.modules)
    return repr(rules) if code.ask_at or code.deny_at or code.modules is not None else ""


def _digest(arguments: dict[str, Any]) -> str:
    return hashlib.sha256(values.line(values.pack(arguments, repr))).hexdigest()
