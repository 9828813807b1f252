"""May this action happen? Decided from the policy and the action alone, with no I/O."""

from typing import NamedTuple

from fumehood.decision import Decision
from fumehood.policy import Policy
from fumehood.policy.paths import denying


class Action(NamedTuple):
    name: str
    what: dict[str, object]
    """What the audit log records of it. Never the value of a variable."""
    paths: tuple[str, ...] = ()
    """The absolute paths that it names."""


_COMMANDS = Decision.allow("commands")
_SANDBOX = Decision.allow("sandbox")
_ALLOWED = {"run": _COMMANDS, "spawn": _COMMANDS, "run_code": Decision.allow("code")}
_FILES = Decision.allow("files")


def decide(policy: Policy, action: Action, workspace: str) -> Decision:
    """Commands and cells are allowed, because the sandbox is their boundary."""
    for path in action.paths:
        if entry := denying(policy.files, path, workspace):
            return Decision.deny(
                f"files.deny: {entry}", f"{path!r} matches it; remove that entry to allow this"
            )
    return _FILES if action.name.startswith("files.") else _ALLOWED.get(action.name, _SANDBOX)
