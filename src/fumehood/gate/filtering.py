"""Act on what a stage of filters finds: record it, ask about it, or refuse. Loaded only for such a policy."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from fumehood.decision import Decision
from fumehood.errors import Denied
from fumehood.gate.asking import Question, consult
from fumehood.gate.flow import UNTRUSTED
from fumehood.gate.plain import plain_or_text
from fumehood.gate.steps import Steps, calling
from fumehood.scan.screen import Screened

if TYPE_CHECKING:
    from fumehood.audit.trail import Trail
    from fumehood.gate.session import Session


def screened(
    session: "Session", stage: str, data: object, tool: str | None = None, spared: Iterable[str] = ()
) -> Steps[Screened]:
    """Off the caller's loop, since a model may take seconds."""
    found: Screened = yield calling(partial(session._screen(stage).apply, data, tool, spared), False)
    return found


def passed(
    session: "Session",
    trail: "Trail",
    stage: str,
    source: str,
    found: Screened,
    moot: Callable[[], object] = bool,
) -> Steps[list[Decision]]:
    """Returns only if the data may be handed on. A signal can taint a session, and never clear one."""
    what: dict[str, object] = {"stage": stage, "of": source}
    if found.is_suspect:
        session._flow.mark(source, (UNTRUSTED,))
    refusal = next((verdict for verdict in found.verdicts if verdict.effect == "deny"), None)
    asks = [verdict for verdict in found.verdicts if verdict.effect == "ask"]
    verdicts = [verdict for verdict in found.verdicts if verdict.effect == "allow"]
    if asks and not refusal:
        objection = asks[0]._replace(reason=". Also, ".join(ask.reason for ask in asks))
        shown = {"text": plain_or_text(found.data)}
        question = Question(f"{stage} of {source}", what, shown, objection, moot=moot, recorded_as="filter")
        verdicts.append((yield from consult(session, trail, question)))
    for verdict in [refusal] if refusal else verdicts:
        trail.decision("filter", what, verdict)
        if verdict.effect != "allow":
            raise Denied(verdict)
    session.flags.extend(verdicts)
    return verdicts


def prompt(session: "Session", text: str) -> Steps[str]:
    found = yield from screened(session, "input", text)
    yield from passed(session, session._trail, "input", "the prompt", found)
    if not found.is_suspect:
        session._flow.trust(text)
    return str(found.data)


def result(
    session: "Session", trail: "Trail", tool: str, value: object, moot: Callable[[], object] = bool
) -> Steps[tuple[Any, bool]]:
    """As it came, unless something is redacted: then as plain data. And whether it seems an injection."""
    is_error = isinstance(value, BaseException)
    found = yield from screened(session, "output", str(value) if is_error else plain_or_text(value), tool)
    yield from passed(session, trail, "output", tool, found, moot)
    if is_error and found.is_changed:  # An exception cannot be edited.
        raise Denied(Decision.deny("filters.output", f"{tool} raised {type(value).__name__}: {found.data}"))
    return found.data if found.is_changed else value, found.is_suspect
