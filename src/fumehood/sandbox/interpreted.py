"""A sandbox that is one interpreter and nothing else. The rest is refused before anybody is asked."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from fumehood import wire
from fumehood.backends.choice import Choice, choose
from fumehood.backends.plan import HOME, Grant, Plan, wants_network
from fumehood.backends.standin.interpreter import lacking
from fumehood.backends.standin.remarks import Remarks
from fumehood.decision import Decision
from fumehood.errors import Unsupported
from fumehood.gate.actions import Action
from fumehood.policy import Policy, environment
from fumehood.sandbox.core import Core, Outcome
from fumehood.sandbox.link import Channel, Link
from fumehood.sandbox.notebooks import served
from fumehood.sandbox.results import Result
from fumehood.sandbox.steps import Steps, Until

if TYPE_CHECKING:
    from fumehood.sandbox.cells import Listeners
    from fumehood.sandbox.execution import Timeout
    from fumehood.sandbox.pausing import Pausing

T = TypeVar("T")
_CROWD = 48
_decode_remarks = msgspec.json.Decoder(Remarks).decode


class _Channel(Channel):
    def receive(self, kind: int, body: bytes) -> None:
        """Whatever can be refused has been by now, so a stand-in that refuses has failed."""
        if kind != wire.CONTROL:
            super().receive(kind, body)
        elif refusal := _decode_remarks(body).refusal:
            self._link.fail(str(refusal.error()))


class _Link(Link):
    channel_type = _Channel


class Interpreted(Core):
    _pausing: "Pausing | None" = None

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.link = _Link()
        if self.session and self._backend.name == "monty":
            from fumehood.sandbox.pausing import Pausing

            pauses = getattr(self._backend, "_pauses", False)
            self._pausing = self.notebooks.offers = Pausing(self, self.session, pauses)

    def _make_plan(self) -> Plan:
        return plan_for(self.policy)._replace(preload=self._preload, is_shared=bool(self._named_workspace))

    def _choose(self) -> Choice:
        """A grant of a host brings no network here."""
        return choose(self._backend, self.plan)

    def admit(self, action: Action) -> Steps[int]:
        if missing := _missing(action):
            refusal = lacking(self._backend.name, missing)
            self.trail.decision(action.name, action.what, Decision.deny("backend", str(refusal)))
            raise refusal
        return (yield from super().admit(action))

    def act(self, action: Action, work: Steps[T], summary: Callable[[T], Outcome]) -> Steps[T]:
        pause = None

        def watched() -> Steps[T]:
            nonlocal pause
            while len(self.link.channels) >= _CROWD and not self.link.failure and not served.get():
                yield Until(lambda: len(self.link.channels) < _CROWD)  # A stand-in takes only so many.
            result = cast(Result, (yield from work))
            if self._pausing:
                pause, result = self._pausing.take(result)
            return cast(T, replace(result, hints=[]))  # They would name grants, and none can help here.

        result = yield from super().act(action, watched(), summary)
        if pause:
            yield from pause.announce(cast(Result, result))
        return result

    def resume(
        self, saved: bytes, approval: Any, timeout: "Timeout", listeners: "Listeners"
    ) -> Steps[Result]:
        if not self._pausing:
            raise Unsupported('a paused run goes on in a sandbox with backend="monty" and a session')
        return (yield from self._pausing.resume(saved, approval, timeout, listeners))


def plan_for(policy: Policy) -> Plan:
    """It looks at no file. The grants are there for the back end to refuse."""
    files, variables = policy.files, tuple(environment(policy, os.environ).items())
    grants = tuple(Grant(path, False) for path in (*files.read, *files.write, *files.cache))
    plan = Plan(HOME, variables, policy.limits, False, (), grants)
    return plan._replace(networked=wants_network(policy), isolation=policy.isolation)


def _missing(action: Action) -> str:
    if action.name in ("run", "spawn", "run_code.shell"):
        return "commands"
    if action.name == "end_context" or "context" in action.what:
        return "contexts"
    if action.name not in ("run_code", "run_code.resume"):
        return "file calls" if action.name.startswith("files.") else "snapshots"
    if action.language != "python":
        return f"{action.language} cells"
    return "" if action.env is None else "Jupyter cells"
