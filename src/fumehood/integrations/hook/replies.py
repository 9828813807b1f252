"""What a hook can say to Claude Code."""

from fumehood.decision import Decision
from fumehood.escape import printable

Reply = dict[str, object]
_SHAPING = ("type", "mode", "status")


def permission(decision: Decision) -> Reply:
    """Never "allow", which would skip the user's own prompts."""
    if decision.effect == "allow":
        return {}
    said = {"permissionDecision": decision.effect, "permissionDecisionReason": _told(decision)}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **said}}


def blocked(decision: Decision) -> Reply:
    return {"decision": "block", "reason": _told(decision)}


def halted(decision: Decision) -> Reply:
    return {"continue": False, "stopReason": _told(decision)}


def replaced(output: object) -> Reply:
    return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": output}}


def withheld(tool: str, output: object, decision: Decision) -> Reply:
    """Claude Code ignores a replacement for one of its own tools unless it has that tool's shape."""
    return blocked(decision) | replaced(_told(decision) if tool.startswith("mcp__") else _emptied(output))


def _emptied(data: object) -> object:
    if isinstance(data, dict):
        return {key: value if key in _SHAPING else _emptied(value) for key, value in data.items()}
    return type(data)() if isinstance(data, str | list) else data


def _told(decision: Decision) -> str:
    return printable(f"fumehood: {decision.rule}: {decision.reason}")
