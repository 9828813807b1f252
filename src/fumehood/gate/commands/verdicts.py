"""The verdict on one part."""

import json
import shlex
from collections.abc import Iterator, Sequence

from fumehood.decision import Decision
from fumehood.escape import printable
from fumehood.gate.commands.matching import admits, catches
from fumehood.gate.commands.model import Argv, Part, Word
from fumehood.gate.orders import Lift
from fumehood.policy import commands as rules
from fumehood.policy.actions import CommandRule, Commands, Effect
from fumehood.policy.conditions import Failure

ALLOW = "commands.allow"
_ANYTHING = 'only "*" in commands.allow admits that'


def strictest(decisions: Sequence[Decision]) -> Decision:
    """The first of the strictest. Of allowances, one that needed a grant."""
    ranks = ("allow", "ask", "deny")
    return max(
        decisions, key=lambda d: (ranks.index(d.effect), bool(d.reason)), default=Decision.allow(ALLOW)
    )


def spelled(part: Part) -> str:
    is_plain = part.kind != "command" and len(part.argv) == 1
    text = " ".join(shlex.quote(w.text) if w.known and not is_plain else w.text for w in part.argv[:64])
    text = f"{part.why} {text}" if part.kind == "write" else text
    return printable(
        text if len(text) <= 160 else text[:157].rpartition(" ")[0] + " ..."
    )  # Never half a secret.


def verdict(commands: Commands, part: Part, lifts: Sequence[Lift]) -> Decision:
    try:
        found = [_unless_lifted(each, part, lifts) for each in _objections(commands, part)]
        if commands.is_restrictive and not part.is_guess:
            found.append(_admission(commands, part, lifts))
    except Failure as failure:
        return _failed(ALLOW, part, failure)
    return strictest(found)


def _objections(commands: Commands, part: Part) -> Iterator[Decision]:
    lists: tuple[tuple[Effect, tuple[CommandRule, ...]], ...] = (
        ("deny", commands.deny),
        ("ask", commands.ask),
    )
    for effect, entries in lists if part.kind in ("command", "unknown") else ():
        is_admitting = effect == "ask" and commands.is_restrictive
        remedy = f"move that entry to {ALLOW}" if is_admitting else "remove that entry"
        for entry in entries:
            if objection := _objection(effect, entry, part, remedy):
                yield objection
    if commands.destructive in ("ask", "deny"):
        from fumehood.gate.commands.destructive import dangers

        for danger in dangers(part):
            rule = f"commands.destructive: {danger.name}"
            remedy = f'to allow this, grant "{rule}" or set commands.destructive = "allow"'
            cause = printable(part.why) if part.hazard == "hidden" else danger.why
            yield Decision(commands.destructive, rule, f"`{spelled(part)}`: {cause}; {remedy}")


def _objection(effect: Effect, entry: CommandRule, part: Part, remedy: str) -> Decision | None:
    rule = f"commands.{effect}: {entry}"
    try:
        matches = {
            catches(entry, argv) for argv in (part.argv, part.guess) if argv and part.kind == "command"
        }
    except Failure as failure:
        return _failed(rule, part, failure)
    if "yes" in matches or (not entry.prefix and not entry.when):
        return Decision(effect, rule, f"`{spelled(part)}` matches it; {remedy} to allow this")
    if "maybe" in matches or part.kind == "unknown":
        why = printable(part.why) or "some of its words are not known until it runs"
        return Decision("ask", rule, f"`{spelled(part)}` could match it, as {why}; write the command out")
    return None


def _failed(rule: str, part: Part, failure: Failure) -> Decision:
    return Decision.deny(rule, f"a condition failed on `{spelled(part)}`: {printable(str(failure))}")


def _unless_lifted(objection: Decision, part: Part, lifts: Sequence[Lift]) -> Decision:
    for lift in lifts:
        if lift.rule == objection.rule and _is_within(lift, part):
            return Decision("allow", objection.rule, f"lifted by grant {lift.id}")
    return objection


def _is_within(lift: Lift, part: Part, prefix: tuple[str, ...] = ()) -> bool:
    try:
        return not (lift.when and part.kind == "unknown") and admits(
            CommandRule(prefix, lift.when), _argv(part)
        )
    except Failure:
        return False


def _argv(part: Part) -> Argv:
    """A redirection that writes does what `tee` does, and needs the same entry."""
    return (Word("tee"), *part.argv) if part.kind == "write" else part.argv


def _admission(commands: Commands, part: Part, lifts: Sequence[Lift]) -> Decision:
    argv = _argv(part)
    # All are tried, so that a condition that fails is a denial wherever it stands in the list.
    admitting = [e for e in (*commands.allow, *commands.ask) if _reaches(e, part) and admits(e, argv)]
    if admitting:
        return Decision.allow(f"{ALLOW}: {admitting[0]}")
    for lift in lifts:
        if lift.rule.startswith(f"{ALLOW}: "):
            entry = rules.rule(lift.rule.partition(": ")[2])
            if (not entry.prefix or _reaches(entry, part)) and _is_within(lift, part, entry.prefix):
                return Decision("allow", lift.rule, f"lifted by grant {lift.id}")
    return Decision.deny(ALLOW, _unlisted(commands, part))


def _reaches(entry: CommandRule, part: Part) -> bool:
    return part.kind != "unknown" and (part.kind != "opaque" or part.key in entry.prefix)


def _unlisted(commands: Commands, part: Part) -> str:
    argv, shown = _argv(part), f"`{spelled(part)}`"
    texts = [word.text for word in argv]
    if part.kind in ("unknown", "opaque"):
        why, count = f"{shown}: {printable(part.why)}", texts.index(part.key) + 1 if part.key in texts else 0
    elif part.kind == "write":
        why, count = f"{shown} writes a file, which counts as `tee`", 1 + argv[1].known
    else:
        near = [entry for entry in commands.allow if entry.prefix[:1] == (texts[0],)]
        count = max((len(entry.prefix) for entry in near), default=1)
        why = f"{shown} is not listed"
        if any(entry.when and list(entry.prefix) == texts[: len(entry.prefix)] for entry in near):
            why, count = f"{shown} does not meet its entry's condition, or has words that are not known", 8
    words = argv[:count]
    if not words or not all(word.known and word.text and "*" not in word.text for word in words):
        return f"{why}; {_ANYTHING}"
    entry = shlex.join(word.text for word in words)
    named = _in_toml(entry) if len(entry) <= 300 else f"its first {len(words)} words"
    return f"{why}; to allow this, add {named} to commands.allow"


def _in_toml(text: str) -> str:
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(text, ensure_ascii=False))
