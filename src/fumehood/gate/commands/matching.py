"""Whether a rule takes in a command. An allowance must be certain; a refusal looks past disguises."""

from collections.abc import Iterable
from typing import Literal

from fumehood.gate.commands.model import Argv, Word
from fumehood.policy import commands, conditions
from fumehood.policy.actions import CommandRule

Match = Literal["yes", "maybe", "no"]


def admits(rule: CommandRule, argv: Argv) -> bool:
    """Word for word, as written. Raises `conditions.Failure`."""
    needed = argv if rule.when else argv[: len(rule.prefix)]
    if not all(word.known for word in needed):
        return False
    return commands.matches(rule, [word.text for word in needed])


def catches(rule: CommandRule, argv: Argv) -> Match:
    """By the program's base name, and past options. Raises `conditions.Failure`."""
    if not rule.prefix:
        return _holds(rule.when, [argv])
    if not argv or argv[0].name != rule.prefix[0].rpartition("/")[2]:
        return "no"
    subcommands = [text for text in rule.prefix[1:] if not text.startswith("-")]
    options = [text for text in rule.prefix[1:] if text.startswith("-")]
    end = _end_of(subcommands, argv, surely=True)
    if end is not None and all(_has(option, argv) for option in options):
        program = Word(rule.prefix[0])
        return _holds(rule.when, [(program, *map(Word, subcommands), *argv[end:]), (program, *argv[1:])])
    if _end_of(subcommands, argv, surely=False) is None:
        return "no"
    could = all(_has(option, argv) or any(word.could_be(option) for word in argv) for option in options)
    return "maybe" if could else "no"


def _holds(when: Iterable[str], spellings: list[Argv]) -> Match:
    if not when:
        return "yes"
    if not all(word.known for word in spellings[-1]):
        return "maybe"
    for argv in spellings:
        if all(conditions.holds(each, {"argv": [word.text for word in argv]}) for each in when):
            return "yes"
    return "no"


def _end_of(wanted: list[str], argv: Argv, surely: bool) -> int | None:
    """Where the last of these words ends. Only options, and what may be their values, come between them."""
    if not wanted:
        return 1
    counts, start = {0}, 1
    while argv[0].name == "git" and start + 1 < len(argv) and argv[start].text == "-C":
        if not argv[start + 1].is_single:
            break
        start += 2
    for at, word in enumerate(argv[start:], start):
        if not surely and word.splits:
            return at
        before = argv[at - 1 if at > start else 0]
        may_skip = word.text.startswith(("-", "+")) or (
            before.text.startswith("-") and "=" not in before.text
        )
        may_skip |= not surely and not (word.known and before.known)
        found = {n + 1 for n in counts if (word.text == wanted[n] if surely else word.could_be(wanted[n]))}
        if len(wanted) in found:
            return at + 1
        if not (counts := found | (counts if may_skip else set())):
            break
    return None


def _has(option: str, argv: Argv) -> bool:
    texts = [word.text for word in argv[1:]]
    if option in texts:
        return True
    if option.startswith("--"):
        return any(len(name := text.partition("=")[0]) > 2 and option.startswith(name) for text in texts)
    return set(option[1:]) <= {letter for t in texts if t[:1] == "-" and t[1:].isalnum() for letter in t}
