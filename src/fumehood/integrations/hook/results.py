"""The events that tell a session what it has seen: results, failures, prompts, and a past that we missed."""

from fumehood.decision import Decision
from fumehood.errors import Denied
from fumehood.integrations.hook import replies
from fumehood.integrations.hook.event import Context, Event


def reply(context: Context) -> replies.Reply:
    match context.event.hook_event_name:
        case "SessionStart":
            return _start(context)
        case "UserPromptSubmit":
            return _prompt(context)
        case "PostToolBatch":
            return _batch(context)
        case name:
            return _result(context, succeeded=name == "PostToolUse")


def _start(context: Context) -> replies.Reply:
    """A fork has a new id and an old conversation, which may have seen anything."""
    if context.ledger.is_new and context.event.source in ("resume", "fork", "compact"):
        labels = {"untrusted"}.union(*map(context.labels_of, context.policy.tools))
        context.mark("an earlier conversation", labels)
    return {}


def _prompt(context: Context) -> replies.Reply:
    prompt = context.event.prompt
    if not _is_the_users(context.event):
        context.mark("a message that the user did not write", {"untrusted"})
    elif not context.policy.filters.input:
        context.ledger.trust("prompt", prompt)
    else:
        try:
            if context.session().trust(prompt) != prompt:
                reason = "the prompt needs redacting, and a hook cannot change it; edit it and send it again"
                return replies.blocked(Decision.deny("filters.input", reason))
        except Denied as denied:
            return replies.blocked(denied.decision)
    return {}


def _is_the_users(event: Event) -> bool:
    """Claude Code submits sub-agents' reports as prompts too. It may not say so, but wraps them in a tag."""
    if event.source:
        return event.source in ("user", "sdk")
    return not any(line.lstrip().startswith("<") for line in event.prompt.lstrip().splitlines()[:3])


def _result(context: Context, succeeded: bool) -> replies.Reply:
    event, name = context.event, context.event.tool_name
    labels = context.labels_of(name)
    context.mark(name, labels)  # First, so that no later failure loses them.
    context.ledger.ran(name, event.tool_use_id, succeeded=succeeded)
    if not any(each.is_for(name) for each in context.policy.filters.output):
        return _observed(context) if succeeded and "vouches" in labels else {}
    try:
        with context.ledger.screening(event.tool_use_id):
            if succeeded:
                return _observed(context)
            context.session().screen_failure(name, str(event.error))
    except Denied as denied:  # For a caller that can withhold a failure. Claude Code is stopped by `_batch`.
        return replies.blocked(denied.decision)
    return {}


def _observed(context: Context) -> replies.Reply:
    event = context.event
    match result := event.tool_response:
        case [{"type": "text", "text": str(text)}] if event.tool_name.startswith("mcp__"):
            result = text  # As data, it would vouch only for the whole of its text.
    try:
        output = context.session().observe(event.tool_name, result, event.tool_input)
    except Denied as denied:
        return replies.withheld(event.tool_name, event.tool_response, denied.decision)
    return {} if output is result else replies.replaced(output)


def _batch(context: Context) -> replies.Reply:
    """The last chance to keep a result from the model. A failure's text cannot be replaced."""
    unscreened = context.ledger.unscreened()
    for call in context.event.tool_calls:
        if call.tool_use_id in unscreened:
            reason = (
                f"what {call.tool_name:.200} returned did not pass the filters, and could not be replaced. "
                "If you go on, the model will read it; /rewind or /clear drops it"
            )
            return replies.halted(Decision.deny("filters.output", reason))
    return {}
