"""What Claude Code tells a hook. Fields that we do not know are ignored, since it keeps adding some."""

import json
import re
from _blake2 import blake2b
from typing import TYPE_CHECKING, Any

import msgspec

from fumehood.audit.trail import Trail, account
from fumehood.decision import Decision
from fumehood.errors import FumehoodError
from fumehood.gate.ledger import Ledger
from fumehood.gate.orders import Caller, open_board
from fumehood.integrations.hook.tools import DECLARATIONS
from fumehood.policy import Policy

if TYPE_CHECKING:
    from fumehood.gate.lasting import LastingSession

_CALL = ("tool_name", "tool_input")
_NEEDS = {
    "PreToolUse": _CALL,
    "PostToolUse": _CALL,
    "PostToolUseFailure": _CALL,
    "PostToolBatch": ("tool_calls",),
    "UserPromptSubmit": ("prompt",),
    "SessionStart": (),
}


class Finished(msgspec.Struct):
    tool_name: str
    tool_use_id: str

    def __post_init__(self) -> None:
        self.tool_use_id = _tame(self.tool_use_id)


class Event(msgspec.Struct):
    hook_event_name: str
    session_id: str
    cwd: str
    transcript_path: str | None = None
    tool_name: str = ""
    tool_input: dict[str, Any] = {}
    tool_use_id: str = ""
    tool_response: Any = None
    error: Any = None
    tool_calls: tuple[Finished, ...] = ()
    prompt: str = ""
    source: str | None = None


def parse(text: bytes) -> Event:
    try:
        data = json.loads(text)  # Unlike msgspec's, it takes the half characters that JavaScript writes.
        event = msgspec.convert(data, Event)
    except (ValueError, RecursionError) as error:
        raise FumehoodError(f"standard input is not a hook event: {error}") from None
    if (needs := _NEEDS.get(name := event.hook_event_name)) is None:
        raise FumehoodError(f"{name!r:.80} is not one of its events, which are {', '.join(_NEEDS)}")
    if missing := [field for field in needs if field not in data]:
        raise FumehoodError(f"the {name} event has no {missing[0]}")
    if not event.session_id or not event.cwd.startswith("/"):
        raise FumehoodError("the event needs a session_id, and an absolute path as its cwd")
    event.session_id = _tame(event.session_id)
    event.tool_use_id = event.tool_use_id and _tame(event.tool_use_id)
    event.tool_name = event.tool_name[:200].encode(errors="backslashreplace").decode()
    return event


def _tame(id: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", id):
        return id
    return "_" + blake2b(id.encode(errors="surrogatepass"), digest_size=16).hexdigest()


class Context:
    def __init__(self, event: Event, policy: Policy, workspace: str) -> None:
        self.event, self.policy, self.workspace = event, policy, workspace
        self.caller = Caller(account(), (event.session_id,))
        self.orders = open_board().current()
        self.trail = Trail(policy, session=event.session_id)
        if policy.secrets:
            from fumehood.scan.known import scrubber

            self.trail.scrub = scrubber(policy.secrets)
        self.ledger = Ledger(event.session_id)

    def session(self) -> "LastingSession":
        """It doubles the hook's time."""
        from fumehood.gate.lasting import LastingSession

        return LastingSession(self.policy, self.ledger, DECLARATIONS)

    def labels_of(self, name: str) -> set[str]:
        """Those that the tool's result brings."""
        for tool in (self.policy.tools.get(name), DECLARATIONS.get(name)):
            if tool and tool.returns is not None:
                return set(tool.returns)
        return {"untrusted"}

    def mark(self, source: str, labels: set[str]) -> None:
        if added := self.ledger.mark(source, labels):
            self.trail.decision("tool.observe", {"tool": source, "labels": added}, Decision.allow("flow"))
