"""Ask a person about a sandbox's action. This is loaded only when there is a question."""

from collections.abc import Callable

from fumehood.audit.trail import Trail
from fumehood.decision import Decision
from fumehood.gate.actions import Action
from fumehood.gate.asking import Question, consult
from fumehood.gate.gate import Gate
from fumehood.gate.session import Session
from fumehood.gate.steps import Steps
from fumehood.policy import Policy
from fumehood.sandbox.core import Core
from fumehood.sandbox.sources import Data


def ask(core: Core, action: Action, objection: Decision) -> Steps[Decision]:
    """Without a session, only an approver that the policy names can answer."""
    session = core.session or Gate(core.policy).session()
    shown = action.what | ({"env": dict(action.env)} if action.env else {})
    if action.name == "run_code":
        shown["code"] = action.code  # The record holds only its start.
    if isinstance(action.stdin, Data):
        shown["stdin"] = _readable(action.stdin)
    elif action.stdin is not None:
        objection = objection._replace(reason=f"{objection.reason}. Its input is a stream, and is not shown")
    question = Question(action.name, action.what, shown, objection, moot=lambda: core.link.failure)
    return consult(session, core.trail, question)


def _readable(data: Data) -> str | bytes:
    if isinstance(data, str):
        return data
    try:
        return bytes(data).decode()
    except UnicodeError:
        return bytes(data)


def about_connection(
    session: Session | None,
    policy: Policy,
    trail: Trail,
    what: dict[str, object],
    objection: Decision,
    moot: Callable[[], bool],
) -> Steps[Decision]:
    question = Question("network.connect", what, what, objection, moot=moot)
    return consult(session or Gate(policy).session(), trail, question)
