"""`Gate`: the host's tools, under one policy."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeVar, overload

from msgspec.structs import asdict

from fumehood.audit.trail import Trail
from fumehood.decision import Decision
from fumehood.errors import FumehoodWarning, PolicyError
from fumehood.gate import grants
from fumehood.gate.asking import Approver, Question, consult
from fumehood.gate.draining import LAZY, drained
from fumehood.gate.grants import Grant
from fumehood.gate.meter import Meter
from fumehood.gate.orders import open_board
from fumehood.gate.session import Session
from fumehood.gate.signature import Function
from fumehood.gate.steps import Steps, calling
from fumehood.policy import Policy, resolve, tools
from fumehood.policy.actions import Filters, Tool
from fumehood.policy.mistakes import Mistake

F = TypeVar("F", bound=Callable[..., Any])
Check = Callable[[dict[str, Any], Session], object]
AnyPolicy = Policy | str | os.PathLike[str]


class Entry(NamedTuple):
    function: Function
    declaration: Tool | None
    check: Check | None = None

    def perform(self, values: dict[str, Any], session: Session, moot: Callable[[], object]) -> Steps[Any]:
        if self.function.function is request_approval:
            return (yield from _request_approval(session, values, moot))
        result = yield calling(self.function.bound(values, session), self.function.is_async)
        return (yield drained(result, session._stopping)) if type(result) in LAZY else result


class Gate:
    """Decides every tool call of its sessions. With no approver, "ask" ends in a denial.

    `approver(request)`, sync or async, returns a bool or an `Approval`.
    """

    def __init__(self, policy: AnyPolicy | None = None, approver: Approver | None = None) -> None:
        if approver is not None and not callable(approver):
            raise TypeError(f"approver must be a function of a request, not {type(approver).__name__}")
        self.policy = resolve(policy)
        self._approver = approver or _approver_of(self.policy)
        self._tools = {"request_approval": Entry(Function(request_approval, Session), Tool(returns=()))}
        self._offers: dict[str, tuple[dict[str, Function], Any]] = {}
        self._before: list[Callable[..., object]] = []
        self._after: list[Callable[..., object]] = []
        self._looked_over = len(self._tools)
        self._meter, self._board = Meter(), open_board()
        _load_filters(self.policy)

    @overload
    def tool(self, function: F, /, **declaration: Any) -> F: ...

    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        check: Check | None = None,
        tier: int | None = None,
        returns: Sequence[str] | None = None,
        destinations: Sequence[str] | None = None,
        tainted: str | None = None,
        when: str | None = None,
        rate: str | Sequence[str] | None = None,
        budget: float | str | Sequence[float | str] | None = None,
        cost: float | str | None = None,
        paths: Mapping[str, Sequence[str | os.PathLike[str]]] | None = None,
        urls: Mapping[str, Sequence[str]] | None = None,
        sql: Mapping[str, Mapping[str, object]] | None = None,
    ) -> Callable[[F], F]: ...

    def tool(self, function: Any = None, /, **said: Any) -> Any:
        """Register a function, and return it unchanged. The keywords are those of `[tools.NAME]`, which wins.

        `check(arguments, session)` must return True. The gate fills in a parameter of the type `Session`.
        """
        name, check = said.pop("name", None), said.pop("check", None)

        def register(function: F) -> F:
            if not callable(function) or not callable(check or function):
                raise TypeError("a tool and its check are functions; give the name as name=")
            label = name or getattr(function, "__name__", "")
            try:
                tools.name(label)
                declaration = tools.tool({key: value for key, value in said.items() if value is not None})
            except Mistake as mistake:
                raise mistake.at(f"gate.tool for {label}") from None
            if label in self._tools:
                raise ValueError(f"there is a tool named {label} already; give this one another, with name=")
            entry = Entry(Function(function, Session), declaration, check)
            _check_names(label, self.policy.tools.get(label, Tool()).over(declaration), entry.function)
            self._tools[label] = entry
            return function

        return register if function is None else register(function)

    def before(self, hook: F) -> F:
        """`hook(name, arguments, session)` blocks a call by returning False or a reason, or by raising."""
        self._before.append(hook)
        return hook

    def after(self, hook: F) -> F:
        """`hook(name, arguments, result, session)` withholds a result, or an exception, in the same ways."""
        self._after.append(hook)
        return hook

    def session(
        self,
        user: str | None = None,
        prompt: str = "",
        *,
        task: str | None = None,
        policy: AnyPolicy | None = None,
        grants: Iterable[Grant] = (),
    ) -> Session:
        """One conversation. `prompt` is the user's own text, and is trusted. `policy` can only narrow."""
        if self._looked_over != len(self._tools):
            self._warn_of_misspellings()
        return Session(self, user, prompt, task, self._narrowed(self.policy, policy), grants)

    def grant(
        self,
        rule: str,
        *,
        duration: float | str,
        reason: str,
        when: str | None = None,
        user: str | None = None,
    ) -> Grant:
        """Lift one rule, as a decision names it, for the sessions that are handed the result."""
        return grants.issue(Trail(self.policy), rule, duration, reason, when=when, user=user, held=True)

    def _warn_of_misspellings(self) -> None:
        """A table with no function may be for `authorize`, so only a near miss is suspect."""
        self._looked_over = len(self._tools)
        bare = [name for name in self._tools if name not in self.policy.tools and name != "request_approval"]
        for name in self.policy.tools:
            if name not in self._tools and (meant := get_close_matches(name, bare, 1, 0.85)):
                message = f"tools.{name} has no function, and does not guard {meant[0]}; is it misspelt?"
                warnings.warn(message, FumehoodWarning, stacklevel=3)
        for stage, filters in asdict(self.policy.filters).items():
            named = {name for each in filters for name in each.tools or ()}
            for name in sorted(named - {*self._tools, *self.policy.tools}):
                message = f"filters.{stage} names the tool {name}, which is not declared; is it misspelt?"
                warnings.warn(message, FumehoodWarning, stacklevel=3)

    def _narrowed(self, policy: Policy, other: AnyPolicy | None) -> Policy:
        if other is None:
            return policy
        for name, tool in (narrower := resolve(other)).tools.items():
            if name in self._tools:
                _check_names(name, tool, self._tools[name].function)
        _load_filters(narrowed := policy.narrow(narrower))
        return narrowed


def request_approval(action: str, reason: str = "") -> bool:
    """Ask a person whether you may go ahead with an action. It lifts no rule of the policy."""
    raise TypeError("request_approval is called through a session")


def _request_approval(session: Session, values: dict[str, Any], moot: Callable[[], object]) -> Steps[bool]:
    what: dict[str, object] = {"tool": "request_approval"}
    asked = Decision("ask", "tools.request_approval", "the agent itself asks")
    question = Question("request_approval", what, values, asked, moot=moot, recorded_as="approval")
    answer = yield from consult(session, session._trail, question)
    session._trail.decision("approval", what, answer)
    return answer.effect == "allow"


def _check_names(name: str, tool: Tool, function: Function) -> None:
    """A destination or a scope for an argument that does not exist would guard nothing."""
    for key in ("destinations", "paths", "urls", "sql"):
        for argument in getattr(tool, key) or ():
            if not function.takes(argument):
                known = ", ".join(function.signature.parameters) or "none"
                raise PolicyError(
                    f"tools.{name}.{key}: {name} has no argument {argument!r}; it takes {known}"
                )


def _load_filters(policy: Policy) -> None:
    """So that a missing model or a bad pattern is reported before anything runs."""
    for stage, filters in asdict(policy.filters).items() if policy.filters != Filters() else ():
        from fumehood.scan.screen import Screen

        Screen(stage, filters)


def _approver_of(policy: Policy) -> Approver | None:
    if not (policy.approvals.queue or policy.approvals.webhook):
        return None
    from fumehood.gate.approvers import from_policy

    return from_policy(policy.approvals)
