"""Judge what a sandbox is asked to do. By default all is allowed, because the sandbox is the boundary."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fumehood.decision import Decision
from fumehood.gate.orders import Caller, Orders
from fumehood.policy import Policy
from fumehood.policy.actions import Commands, languages
from fumehood.policy.paths import denying


class Action(NamedTuple):
    name: str
    what: dict[str, object]
    """What the audit log records of it. Never the value of a variable."""
    paths: tuple[str, ...] = ()
    """The absolute paths that it names."""
    command: str | Sequence[str] | None = None
    """A line for bash, or an argv."""
    env: Mapping[str, str] | None = None
    language: str | None = None
    code: str | None = None
    stdin: object = None
    """A command's input, for whoever is asked. All but text and bytes stands for a stream."""


_ANY = Commands()
_COMMANDS, _CODE, _FILES, _SANDBOX = map(Decision.allow, ("commands", "code", "files", "sandbox"))


def decide(policy: Policy, action: Action, workspace: str, caller: Caller, orders: Orders) -> Decision:
    if orders.stops and action.name != "sandbox.close" and (stop := orders.stopping(caller)):
        return stop
    for path in action.paths:
        if entry := denying(policy.files, path, workspace):
            return Decision.deny(
                f"files.deny: {entry}", f"{path!r} matches it; remove that entry to allow this"
            )
    if action.language and action.language not in languages(policy.code, policy.commands):
        return _no_such_language(policy, action.language)
    decision = _CODE if action.language else _FILES if action.name.startswith("files.") else _SANDBOX
    if action.command is not None:
        decision = _about_command(policy, action, caller, orders)
    code = policy.code
    if (
        action.code
        and (code.ask_at or code.deny_at or code.modules is not None)
        and decision.effect != "deny"
    ):
        from fumehood.gate import risk

        return risk.weighed(code, action.code, action.language or "", decision)
    return decision


def _about_command(policy: Policy, action: Action, caller: Caller, orders: Orders) -> Decision:
    if policy.commands == _ANY:
        return _COMMANDS
    from fumehood.gate.commands import judge

    return judge(policy.commands, action.command or "", action.env or {}, orders.lifts(caller))


def _no_such_language(policy: Policy, language: str) -> Decision:
    why = "commands.allow is restrictive, and a cell could run any command"
    why = why if policy.code.languages is None else f"{language} is not listed"
    return Decision.deny("code.languages", f'{why}; to allow this, add "{language}" to code.languages')
