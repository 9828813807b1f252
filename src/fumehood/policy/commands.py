"""Readers for the `commands` and `code` sections, and what a command rule takes in."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from fumehood.policy import conditions, values
from fumehood.policy.actions import LANGUAGES, CommandRule
from fumehood.policy.mistakes import Mistake, shown
from fumehood.policy.sections import FrozenTable

LANGUAGE = r"[a-z][a-z0-9_+-]*"


def matches(rule: CommandRule, argv: Sequence[str]) -> bool:
    """Word for word. Raises `conditions.Failure`."""
    if tuple(argv[: len(rule.prefix)]) != rule.prefix:
        return False
    return all(conditions.holds(condition, {"argv": list(argv)}) for condition in rule.when)


def shared(a: Iterable[CommandRule], b: Iterable[CommandRule]) -> tuple[CommandRule, ...]:
    """Rules for the commands that a rule of each side takes in."""
    both = {
        CommandRule(max(x.prefix, y.prefix, key=len), tuple(sorted({*x.when, *y.when})))
        for y in b
        for x in a
        if all(p == q for p, q in zip(x.prefix, y.prefix, strict=False))
    }
    return tuple(sorted(both, key=lambda rule: (rule.prefix, rule.when)))


def rules(value: object) -> tuple[CommandRule, ...]:
    return values.list_of(rule)(value)


def rule(value: object) -> CommandRule:
    if not isinstance(value, Mapping):
        return CommandRule(_prefix(value))
    examples = values.list_of(_words)
    readers = {"command": _prefix, "when": conditions.reader("argv"), "match": examples, "no_match": examples}
    fields = values.table(value, readers)
    if "command" not in fields:
        raise Mistake('a rule needs a command, like { command = "chmod", when = "argv[1] == \'+x\'" }')
    found = CommandRule(fields["command"], (fields["when"],) if "when" in fields else ())
    for key in ("match", "no_match"):
        for argv in fields.get(key, ()):
            _try_example(found, argv, key)
    return found


def _try_example(rule: CommandRule, argv: tuple[str, ...], key: str) -> None:
    example = shown(shlex.join(argv))
    try:
        if matches(rule, argv) != (key == "match"):
            verb = "does not match" if key == "match" else "matches"
            raise Mistake(f"the rule for {shown(str(rule))} {verb} its example {example}", (key,))
    except conditions.Failure as failure:
        raise Mistake(f"the condition fails on the example {example}: {failure}", (key,)) from None


def _prefix(value: object) -> tuple[str, ...]:
    if value == "*":
        return ()
    words = _words(value)
    if any("*" in word for word in words):
        raise Mistake(f"{shown(value)} is not a pattern; a rule takes in all that starts with its words")
    if any(word in ("|", "||", "&&", ";", "&", ">", "<") for word in words):
        raise Mistake(f"{shown(value)} holds a shell operator; a rule is about one command")
    return words


def _words(value: object) -> tuple[str, ...]:
    if isinstance(value, list | tuple):
        words = tuple(map(values.text, value))
    else:
        line = values.text(value)
        try:
            words = tuple(shlex.split(line))
        except ValueError as error:
            raise Mistake(f"{shown(value)} cannot be split into words: {str(error).lower()}") from None
    if not words or not words[0]:
        raise Mistake('expected a command, like "npm test"')
    return words


def languages(value: object) -> tuple[str, ...]:
    return values.list_of(_language)(value)


def interpreters(value: object) -> FrozenTable[tuple[str, ...]]:
    if not isinstance(value, Mapping):
        raise Mistake('expected a table of languages and commands, like { r = "Rscript" }')
    for name in value:
        if _language(name) in LANGUAGES:
            raise Mistake(f"{name} is built in; give yours another name", (name,))
    return FrozenTable(values.table(value, dict.fromkeys(value, _words)))


def _language(value: object) -> str:
    if not re.fullmatch(LANGUAGE, name := values.text(value)):
        raise Mistake(f'{shown(name)} is not the name of a language; write it in lower case, like "python"')
    return name
