"""Put one question to a person. Only a clear yes, in time, is an approval."""

import contextvars
import json
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from fumehood import clock
from fumehood.decision import Decision
from fumehood.errors import AuditError
from fumehood.escape import printable
from fumehood.gate.plain import plain
from fumehood.gate.steps import Steps, Wait, finish
from fumehood.gate.verdicts import TOP_TIER
from fumehood.policy import format_duration

if TYPE_CHECKING:
    from fumehood.audit.trail import Trail
    from fumehood.gate.session import Session

_GLANCE = 0.1


class Approval(NamedTuple):
    granted: bool
    by: str | None = None


@dataclass(frozen=True)
class Request:
    """What an approver is asked. `str` of it is safe to show; its fields are the agent's text as it came."""

    action: str
    """A tool's name, or a sandbox's action, such as "run" or "network.connect"."""
    arguments: dict[str, Any]
    rule: str
    reason: str
    user: str
    session: str
    task: str | None = None
    tier: int | None = None
    second_person: bool = False
    """Whether it counts only from a named approver who is not the user."""
    expires: float = 0.0
    id: str = field(default_factory=lambda: os.urandom(4).hex())
    over: threading.Event = field(default_factory=threading.Event, repr=False, compare=False)
    """Set once no answer is wanted any more."""

    def __str__(self) -> str:
        """Nothing is cut, since an approval covers exactly what was shown."""
        lines = [
            f"{self.action}, for {self.user}" + (f" ({self.task})" if self.task else ""),
            *(f"  {_spelled(name)[1:-1]} = {_spelled(value)}" for name, value in self.arguments.items()),
            f"{self.rule}: {self.reason}",
        ]
        return "\n".join(map(printable, lines))


Approver = Callable[[Request], bool | Approval | Awaitable[bool | Approval]]


class Question(NamedTuple):
    action: str
    what: dict[str, object]
    """For the audit log."""
    arguments: dict[str, Any]
    """For the person."""
    objection: Decision
    tier: int | None = None
    moot: Callable[[], object] = bool
    """Whether whoever asked has gone."""
    recorded_as: str | None = None


class Silence(Exception):
    """Why there is no answer. Our own approvers raise it too."""


def consult(session: "Session", trail: "Trail", question: Question) -> Steps[Decision]:
    """Records the question. The answer is an allowance or a denial, for the caller to record."""
    rule, reason = question.objection[1:]
    if not (approver := session._gate._approver):
        return Decision.deny(rule, f"{reason}. It needs approval, and there is no approver to ask")
    approvals = session.policy.approvals
    request = Request(
        question.action,
        trail.scrub(plain(question.arguments)) if trail.scrub else plain(question.arguments),
        rule,
        reason,
        session._caller.user,
        session.id,
        session.task,
        question.tier,
        approvals.second_person and question.tier == TOP_TIER,
        time.time() + approvals.timeout,
    )
    action = question.recorded_as or question.action
    trail.decision(action, question.what | {"request": request.id}, question.objection)
    pending = _Pending(approver, request, session, question.moot)
    try:
        by = _judged((yield Wait(pending.wait, pending.awaited)), request)
        return Decision("allow", rule, f"request {request.id} was approved{by}")
    except Silence as silence:
        return Decision.deny(rule, f"{reason}. {silence}")
    except Exception as error:
        return Decision.deny(rule, f"{reason}. The approver failed: {type(error).__name__}: {error}")
    except BaseException:  # The caller is gone, and will record nothing.
        with suppress(AuditError):
            withdrawn = Decision.deny(rule, f"request {request.id} was withdrawn: its caller was cancelled")
            trail.decision(action, question.what, withdrawn)
        raise
    finally:
        request.over.set()


def _judged(answer: object, request: Request) -> str:
    granted, name = answer if isinstance(answer, Approval) else (answer, None)
    by = f" by {name}" if name else ""
    if granted is False:
        raise Silence(f"It was refused{by}")
    if granted is not True:
        raise Silence(f"The approver answered {granted!r:.80}, which is neither True nor False")
    if request.second_person and not is_someone_else(name, request.user):
        raise Silence(f"approvals.second_person needs a named approver other than {request.user}")
    return by


def is_someone_else(name: str | None, user: str) -> bool:
    return (name or "").strip().casefold() not in ("", user.strip().casefold())


class _Pending:
    """The approver is called on a thread of its own, so that one that never returns holds nobody up."""

    def __init__(
        self, approver: Approver, request: Request, session: "Session", moot: Callable[[], object]
    ) -> None:
        self._session, self._moot = session, moot
        self._orders = session._gate._board.current()
        self._timeout = session.policy.approvals.timeout
        self._deadline = time.monotonic() + self._timeout
        self._called: Future[object] = Future()
        self._called.set_running_or_notify_cancel()
        context = contextvars.copy_context()
        clock.detach(lambda: context.run(self._call, approver, request))

    def _call(self, approver: Approver, request: Request) -> None:
        try:
            self._called.set_result(approver(request))
        except BaseException as error:
            self._called.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))

    def wait(self) -> object:
        while not wait([self._called], self._patience()).done:
            pass
        answer = self._called.result()
        return finish(self._await(answer)) if isinstance(answer, Awaitable) else self._in_time(answer)

    async def awaited(self) -> object:
        import asyncio

        answer = await self._await(asyncio.wrap_future(self._called))
        return await self._await(answer) if isinstance(answer, Awaitable) else answer

    async def _await(self, awaitable: Awaitable[object]) -> object:
        import asyncio

        task = asyncio.ensure_future(awaitable)
        try:
            while not task.done():
                await asyncio.wait([task], timeout=self._patience())
        finally:
            task.cancel()
        if task.cancelled():
            raise Silence("The approver was cancelled")
        return self._in_time(task.result())

    def _in_time(self, answer: object) -> object:
        self._patience()
        return answer

    def _patience(self) -> float:
        if stop := self._session._gate._board.current().stopped_since(self._orders, self._session._caller):
            raise Silence(f"While it waited, {stop.reason}")
        if self._moot():
            raise Silence("The sandbox ended while it waited")
        if (left := self._deadline - time.monotonic()) <= 0:
            raise Silence(
                f"Nobody answered within approvals.timeout, which is {format_duration(self._timeout)}"
            )
        return min(left, _GLANCE)


def _spelled(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=repr)
