"""Join a sandbox to its egress. This is loaded only when the sandbox has a network, or has asked for one."""

import contextvars
import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import msgspec

from fumehood import clock
from fumehood.audit.trail import Trail
from fumehood.backends.plan import HOME, Plan
from fumehood.decision import Decision
from fumehood.egress.refusals import Refusals
from fumehood.egress.rules import Judge, Target
from fumehood.errors import FumehoodWarning
from fumehood.policy import Policy, Rule
from fumehood.scan.known import scrubbed
from fumehood.state import state_path

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Future

    from fumehood.egress.models.hosts import Models
    from fumehood.egress.service import Egress
    from fumehood.sandbox.life import Life


class Asker:
    """Asks about a connection where the caller's latest action ran: in its context, and on its loop if any.

    It holds no sandbox, so one that is forgotten is still collected.
    """

    def __init__(self, life: "Life") -> None:
        self._session, self._policy, self._trail = life.session, life.policy, life.trail
        self._is_awaited = life.is_awaited
        self._loop: AbstractEventLoop | None = None
        self._context = contextvars.Context()
        approvals = life.policy.approvals
        self.can_ask = bool(
            life.session._gate._approver if life.session else approvals.queue or approvals.webhook
        )

    def follow(self) -> None:
        self._context = contextvars.copy_context()
        if self._is_awaited:
            from asyncio import get_running_loop

            self._loop = get_running_loop()

    def __call__(self, target: Target, objection: Decision, moot: Callable[[], bool]) -> "Future[Decision]":
        from asyncio import run_coroutine_threadsafe
        from concurrent.futures import Future

        from fumehood.gate.steps import Steps, adrive, drive

        def steps() -> Steps[Decision]:
            from fumehood.sandbox.questions import about_connection

            what: dict[str, object] = {"host": target.host, "port": target.port}
            return (
                yield from about_connection(self._session, self._policy, self._trail, what, objection, moot)
            )

        def answer() -> None:
            try:
                answered.set_result(drive(steps()))
            except Exception as error:
                answered.set_exception(error)

        context = self._context.copy()
        if self._loop and self._loop.is_running():
            return context.run(run_coroutine_threadsafe, adrive(steps()), self._loop)
        answered: Future[Decision] = Future()
        answered.set_running_or_notify_cancel()
        clock.detach(lambda: context.run(answer))
        return answered


def prepare(life: "Life", asker: Asker) -> tuple["Egress", Plan]:
    from fumehood.egress.admission import Overseers
    from fumehood.egress.service import Egress

    policy, plan, trail = life.policy, life.plan, life.trail
    flow = life.session._flow if life.session else None
    overseers = Overseers(life.board, life.caller, flow, asker if asker.can_ask else None)
    changeable = tuple(path for path, writable in plan.grants if writable)
    workspace = plan.workspace if plan.is_shared else None
    models = cast("Models | None", life.session and life.session._gate._meter.models)
    egress = Egress(policy, trail.decision, overseers, changeable, workspace, models)
    if flow:
        flow.add_way_out(egress)
    files, environment = egress.furnish(HOME, dict(plan.environment))
    plan = plan._replace(environment=tuple(environment.items()), home=plan.home + files)
    plan = plan._replace(rules=(*plan.rules, *(Rule("*", ((t.port, t.port),)) for t in egress.indexes)))
    if sources := egress.secrets.files:
        hidden = plan.hidden or (os.path.realpath(state_path()),)
        plan = plan._replace(hidden=(*hidden, *map(os.path.realpath, sources)))
    if policy.secrets:
        _warn_of_unusable_secrets(policy)
        secrets = egress.secrets
        of_the_gate = trail.scrub or (lambda value: value)
        trail.scrub = lambda value: of_the_gate(scrubbed(value, secrets.redactor()))
    return egress, plan


def refusals_without_egress(policy: Policy, trail: Trail) -> Refusals:
    """Where a back end has no network to give, not even the policy's own rules allow a name."""
    return Refusals(Judge(msgspec.structs.replace(policy.network, allow=())), trail.decision)


def _warn_of_unusable_secrets(policy: Policy) -> None:
    from fumehood.policy import overlap

    for name, secret in policy.secrets.items():
        if not any(overlap.rules((host,), (rule,)) for host in secret.hosts for rule in policy.network.allow):
            message = (
                f"secrets.{name}: no rule of network.allow reaches {', '.join(map(str, secret.hosts))}, and "
                "other servers get only the placeholder; give both the same host and port "
                "(a host with no port means 80 and 443)"
            )
            warnings.warn(message, FumehoodWarning, stacklevel=1)
