"""Act on what a stage of filters finds: record it, ask about it, or refuse. Loaded only for such a policy."""

from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Any

from fumehood.decision import Decision
from fumehood.errors import Denied
from fumehood.gate.asking import Question, consult
from fumehood.gate.flow import UNTRUSTED
from fumehood.gate.plain import plain, plain_or_text
from fumehood.gate.steps import Steps, calling
from fumehood.scan.document import Parts
from fumehood.scan.screen import Screened

if TYPE_CHECKING:
    from fumehood.audit.trail import Trail
    from fumehood.gate.session import Session


def screened(
    session: "Session", stage: str, data: object, tool: str | None = None, spared: Collection[str] = ()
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
    if not any(each.is_for(tool) for each in session.policy.filters.output):
        return value, False
    try:
        data = _told_by(value) if isinstance(value, BaseException) else plain(value, text_keys=False)
    except (TypeError, ValueError, RecursionError) as error:
        reason = f"the result of {tool} cannot be scanned: {error}; have it return plain data"
        found = Screened(None, [Decision.deny("filters.output", reason)])
    else:
        found = yield from screened(session, "output", data, tool)
    yield from passed(session, trail, "output", tool, found, moot)
    if isinstance(value, BaseException) and found.is_changed:  # An exception cannot be edited.
        raise Denied(
            Decision.deny("filters.output", f"{tool} raised {type(value).__name__}: {found.data[0]}")
        )
    return found.data if found.is_changed else value, found.is_suspect


def _told_by(error: BaseException) -> Parts:
    """All that a traceback or its attributes would show."""
    chain = [error]
    for link in chain:
        behind = (link.__cause__, link.__context__, *getattr(link, "exceptions", ()))
        chain += [other for other in behind if isinstance(other, BaseException) and other not in chain]
    return Parts(text for link in chain for text in (str(link), repr(vars(link))))
