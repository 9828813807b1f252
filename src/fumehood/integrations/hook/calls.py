"""PreToolUse: may this call happen? The strictest verdict wins."""

from fumehood.decision import Decision
from fumehood.gate.records import described
from fumehood.integrations.hook import replies
from fumehood.integrations.hook.event import Context
from fumehood.integrations.hook.tools import DECLARATIONS, FETCH, READS, SEARCHES, SHELLS, WRITES


class _Malformed(Exception):
    pass


def reply(context: Context) -> replies.Reply:
    name, arguments = context.event.tool_name, context.event.tool_input
    try:
        decision = context.orders.stopping(context.caller) or _by_section(context)
    except _Malformed as problem:
        decision = Decision.deny(f"tools.{name}.arguments", str(problem))
    if decision.effect != "deny" and _concerns_the_gate(context):
        decision = _by_declaration(context, decision)
    if name in WRITES:  # The log says which file, and holds none of it.
        arguments = {WRITES[name]: arguments.get(WRITES[name])}
    context.trail.decision("tool", described(name, arguments, context.trail), decision)
    if decision.effect != "deny":  # Now, since the model reads the result even if the hook then fails.
        context.mark(name, context.labels_of(name))
    return replies.permission(decision)


def _by_section(context: Context) -> Decision:
    name, arguments = context.event.tool_name, context.event.tool_input
    if name == FETCH or (name == "Monitor" and arguments.get("ws") is not None):
        from fumehood.integrations.hook import web

        if name != FETCH and arguments.get("command") is not None:
            raise _Malformed("it takes a command or ws, not both")
        return web.judge(context, _text(arguments if name == FETCH else arguments["ws"], "url"))
    if name in SHELLS:
        from fumehood.integrations.hook import shell

        return shell.judge(context, _text(arguments, "command"))
    if name in (*READS, *WRITES, *SEARCHES):
        from fumehood.integrations.hook.files import Files

        files = Files(context)
        if name not in SEARCHES:
            return files.judge(_text(arguments, (READS | WRITES)[name]), writes=name in WRITES)
        folder = _text(arguments, "path", ".")
        if name == "Grep":
            return files.judge_search(folder, _text(arguments, "glob", ""))
        return files.judge_listing(folder, _text(arguments, "pattern") if name == "Glob" else "*")
    return Decision.allow(f"tools.{name}")


def _text(arguments: object, key: str, default: str | None = None) -> str:
    value = arguments.get(key) if isinstance(arguments, dict) else None
    if value in (None, "") and default is not None:
        return default
    if not isinstance(value, str) or not value or "\0" in value:
        raise _Malformed(f"{key} must be text that is not empty and holds no NUL")
    return value


def _concerns_the_gate(context: Context) -> bool:
    """If not, it could only allow the call, and need not be loaded."""
    name, policy = context.event.tool_name, context.policy
    return bool(
        name not in DECLARATIONS
        or name in policy.tools
        or policy.filters.arguments
        or policy.users.rate
        or policy.users.budget
        or policy.approvals.asking(0) != "allow"
        or (name in SHELLS and "private" in context.ledger.labels())
    )


def _by_declaration(context: Context, so_far: Decision) -> Decision:
    event, name = context.event, context.event.tool_name
    declaration = context.policy.tools.get(name)
    is_watched = declaration and (declaration.tier or declaration.destinations or declaration.tainted)
    sends = bool(is_watched) or name in SHELLS or name not in DECLARATIONS
    decision, flags = context.session().refer(
        name, event.tool_input, event.tool_use_id, sends=sends, also=so_far
    )
    for flag in flags:
        context.trail.decision("filter", {"stage": "arguments", "of": name}, flag)
    if decision.rule == "tools":
        return decision._replace(reason=decision.reason.replace("[tools.NAME]", f"[tools.{name}]"))
    if decision.effect == so_far.effect == "ask":
        return so_far._replace(reason=f"{so_far.reason}. Also, {decision.reason}")
    return so_far if decision.effect == "allow" and (so_far.reason or not decision.reason) else decision
