"""One sandbox's state, and the path that every action takes: decide, record, act, record the outcome."""

import os
import time
import warnings
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, TypeVar, cast

from fumehood import clock
from fumehood.audit.trail import Trail, account, failed
from fumehood.backends.choice import Auto, choose, notice, shortfalls
from fumehood.backends.choice import resolve as resolve_backend
from fumehood.backends.interface import Backend, Instance
from fumehood.backends.plan import HOME, Plan, make_missing_folders, make_plan
from fumehood.decision import Decision
from fumehood.errors import AuditError, Denied, FumehoodWarning, SandboxError
from fumehood.gate import actions
from fumehood.gate.actions import Action
from fumehood.gate.orders import Caller, open_board
from fumehood.policy import Policy, format_duration, resolve
from fumehood.sandbox.guard import Guard
from fumehood.sandbox.link import Link
from fumehood.sandbox.notebooks import Notebooks
from fumehood.sandbox.steps import Blocking, Steps
from fumehood.state import state_path

if TYPE_CHECKING:
    from fumehood.egress.refusals import Refusals
    from fumehood.egress.service import Egress
    from fumehood.gate.session import Session
    from fumehood.promises import Keeping
    from fumehood.sandbox.review import Review

T = TypeVar("T")
PathLike = str | os.PathLike[str]
Outcome = dict[str, object]
CLOSED = "the sandbox is closed"


class Core:
    instance: Instance
    plan: Plan

    def __init__(
        self,
        policy: Policy | PathLike | None,
        workspace: PathLike | None,
        backend: str | Backend | Auto,
        preload: Iterable[str],
        review: bool,
        session: "Session | None",
    ) -> None:
        self.id = os.urandom(6).hex()
        self.policy, self.session = _policy_under(session, policy), session
        self.caller, self.board = session._caller if session else Caller(account()), open_board()
        self._backend = resolve_backend(backend)
        self.link = Link()
        self.started = False
        self.expires: float | None = None
        self.notebooks = Notebooks()
        self._named_workspace = None if workspace is None else _absolute(workspace)
        self.home, self.workspace = HOME, self._named_workspace or HOME
        self._preload = _module_names(preload)
        if review and workspace is None:
            raise ValueError("review=True needs a host folder as the workspace")
        self._overlay = f"{state_path()}/reviews/{self.id}" if review else None
        self._guard: Guard | None = None
        self.egress: Egress | None = None
        self._refusals: Refusals | None = None
        user, *about = (session.user, session.id, session.task) if session else (None, None, None)
        self.trail = Trail(self.policy, user, sandbox=self.id, session=about[0], task=about[1])
        self.record_outcome = self.trail.outcome
        self._pid = os.getpid()
        self._closed = False
        self._hits: dict[str, int] = {}
        self._hits_read = 0.0
        self._lifetime: clock.Timer | None = None

    def start(self) -> None:
        """This blocks, for as long as a template takes to start."""
        self.plan = make_plan(self.policy, self._named_workspace, self._preload, self._overlay)
        self.workspace = self.plan.workspace
        if self.plan.guarded:
            self._guard = guard = Guard(self.policy, self.plan, list(self.plan.guarded), self.id)
            self.plan = self.plan._replace(
                protected=self.plan.protected + guard.pinned, epilogue=guard.epilogue
            )
        what: dict[str, object] = {"backend": self._backend.name, "workspace": self._named_workspace}
        try:
            choice = choose(self._backend, self.plan)
            what["backend"] = choice.backend.name
            unkept, waived = shortfalls(self.policy, self.plan, choice)
        except Exception as refusal:
            self.record_outcome(
                "sandbox.create", self.decide(Action("sandbox.create", what)), failed(refusal)
            )
            raise
        what |= {k: v for k, v in (("preload", self._preload), ("unkept", unkept), ("waived", waived)) if v}
        ticket = self.decide(Action("sandbox.create", what))
        if unkept or choice.passed_over:
            _say_once(notice(choice, unkept))
        try:
            self._prepare(choice.keeping.get("FS-7"))
            self._launch(choice.backend, networked=self.plan.networked and "NET-3" not in waived)
        except BaseException as error:
            self._tidy()
            self.record_outcome("sandbox.create", ticket, failed(error))
            raise
        self.started, self.home = True, self.instance.home
        if not self.plan.is_shared:
            self.workspace = self.home
        self._finalizer = weakref.finalize(
            self, _close_forgotten, self.instance, self._overlay, self._guard, self.egress, self._pid
        )
        self._finalizer.atexit = False  # The launcher ends every sandbox when we exit.
        if lifetime := self.policy.limits.lifetime:
            self.expires = time.monotonic() + lifetime
            self._lifetime = clock.later(lifetime, self.instance.kill)
        self.record_outcome("sandbox.create", ticket, {"ok": True})

    def _prepare(self, pinning: "Keeping | None") -> None:
        make_missing_folders(self.plan)
        if self._overlay:
            from fumehood.sandbox import review

            review.begin(self._overlay, self.workspace, self.policy)
        if self._guard:
            self._guard.begin(mounted=pinning is not None and pinning.level == "enforced")

    def _launch(self, backend: Backend, networked: bool) -> None:
        if not networked:
            self.instance = backend.start(self.plan)
            return
        from fumehood.sandbox import network

        self.egress, self.plan = network.prepare(self.policy, self.plan, self.trail)
        self._refusals = self.egress.refusals
        self.instance = backend.start(self.plan)
        try:
            self.egress.open(self.instance.doorway)
        except BaseException:
            self.instance.close()
            self.instance.stream.close()
            raise

    def _end(self) -> None:
        self.instance.close()
        self._tidy()

    def _tidy(self) -> None:
        """No process of the sandbox is left, and no result to report in."""
        _finish(self._overlay, self._guard, self.egress)

    def sweep(self) -> list[Decision]:
        """The refusals since the last result."""
        if self.link.asked and not self.egress:
            self._refuse_names()
        denials = self._refusals.take() if self._refusals else []
        return denials + self._guard.sweep() if self._guard else denials

    def _refuse_names(self) -> None:
        from fumehood.sandbox import network

        self._refusals = self._refusals or network.refusals_without_egress(self.policy, self.trail)
        asked, self.link.asked = self.link.asked, []
        with suppress(AuditError):  # They were refused already. The next action reports the log's failure.
            for name in asked:
                self._refusals.admit_name(name.encode("latin-1", "replace"))

    def review(self) -> "Review":
        from fumehood.sandbox.review import Review

        return Review(self.id)

    def check_review(self) -> None:
        if not self._overlay:
            raise ValueError("there is nothing to review; make the sandbox with review=True")

    def act(self, action: Action, work: Steps[T], summary: Callable[[T], Outcome]) -> Steps[T]:
        ticket = yield from self.admit(action)
        try:
            result = yield from work
        except BaseException as error:
            self.record_outcome(action.name, ticket, failed(error))
            raise
        self.record_outcome(action.name, ticket, summary(result))
        return result if action.name.startswith("files.") else self.scrubbed(result)

    def admit(self, action: Action) -> Steps[int]:
        """Returns only if the action is allowed and that is on record. Its outcome refers to the number."""
        if (decision := self._judge(action)).effect == "ask":
            from fumehood.sandbox.questions import ask

            answer = yield from ask(self, action, decision)
            decision = again if (again := self._judge(action)).effect == "deny" else answer
        return self._record(action, decision)

    def decide(self, action: Action) -> int:
        """The same, for an action that nobody is ever asked about."""
        return self._record(action, self._judge(action))

    def _judge(self, action: Action) -> Decision:
        if self.link.failure and action.name != "sandbox.close":
            raise self.failure()
        return actions.decide(self.policy, action, self.workspace, self.caller, self.board.current())

    def _record(self, action: Action, decision: Decision) -> int:
        ticket = self.trail.decision(action.name, action.what, decision)
        if decision.effect != "allow":
            raise Denied(decision)
        if self.started and not self._closed:
            self.instance.refresh()
        return ticket

    def scrubbed(self, result: T) -> T:
        """A secret's value never enters through us, but a granted file may hold it."""
        return cast(T, self.trail.scrub(result)) if self.trail.scrub else result

    def limits_hit(self, tolerance: float = 0) -> dict[str, int]:
        """In a quick run of actions, the counts at the end of one can serve for the start of the next."""
        if (now := time.monotonic()) - self._hits_read >= tolerance:
            self._hits, self._hits_read = self.instance.limits_hit(), now
        return self._hits

    def check_process(self) -> None:
        if os.getpid() != self._pid:
            raise SandboxError("a sandbox belongs to the process that made it; make another after a fork")

    @property
    def expired(self) -> bool:
        return self.expires is not None and time.monotonic() >= self.expires

    def failure(self) -> SandboxError:
        if self.expired and not self._closed:
            lifetime = format_duration(self.policy.limits.lifetime or 0)
            return SandboxError(f"the sandbox has ended: its limits.lifetime of {lifetime} is over")
        return SandboxError(CLOSED if self._closed else self.link.failure)

    def break_off(self, reason: str) -> None:
        self.link.fail(reason)
        self.instance.kill()

    def close(self) -> Steps[None]:
        """Never refused: ending a sandbox is safe even when it cannot be recorded."""
        was_closed, self._closed = self._closed, True
        self.link.fail(CLOSED)
        if was_closed or not self.started:
            return
        self._finalizer.detach()
        if self._lifetime:
            self._lifetime.cancel()
        ticket = None
        with suppress(AuditError):
            ticket = self.decide(Action("sandbox.close", {}))
        yield Blocking(self._end)
        if ticket is not None:
            self.record_outcome("sandbox.close", ticket, {"ok": True})


def _policy_under(session: "Session | None", policy: Policy | PathLike | None) -> Policy:
    if session is None:
        return resolve(policy)
    if not hasattr(session, "_gate"):
        raise TypeError(f"session must come from Gate.session, and is a {type(session).__name__}")
    return session._gate._narrowed(session.policy, policy)


def _finish(overlay: str | None, guard: Guard | None, egress: "Egress | None") -> None:
    if egress:
        egress.close()
    if overlay:
        from fumehood.sandbox import review

        review.end(overlay)
    for denial in guard.finish() if guard else ():
        warnings.warn(denial.reason, FumehoodWarning, stacklevel=1)


def _close_forgotten(
    instance: Instance, overlay: str | None, guard: Guard | None, egress: "Egress | None", owner: int
) -> None:
    """A collection can happen anywhere, even inside a lock that closing needs."""

    def end() -> None:
        instance.close()
        _finish(overlay, guard, egress)

    if os.getpid() == owner:
        instance.stream.close()
        clock.detach(end)


def _absolute(workspace: PathLike) -> str:
    if not (path := os.fsdecode(workspace)):
        raise ValueError(
            "workspace is empty; use None for a private workspace, or '.' for the current folder"
        )
    return os.path.abspath(os.path.expanduser(path))


def _module_names(preload: Iterable[str]) -> tuple[str, ...]:
    names = (preload,) if isinstance(preload, str) else tuple(preload)
    for name in names:
        if not isinstance(name, str) or not all(part.isidentifier() for part in name.split(".")):
            raise ValueError(f"preload takes the names of modules, as `import` does, and {name!r} is not one")
    return tuple(sorted(set(names)))


@cache
def _say_once(message: str) -> None:
    warnings.warn(message, FumehoodWarning, stacklevel=1)
