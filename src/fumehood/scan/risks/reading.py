"""What the readers share: values, scopes, and a walk that needs no recursion.

A value says what an expression may be. Every part of it is capped, so each node costs a bounded time.
"""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from fumehood.escape import printable
from fumehood.scan.risks import rules
from fumehood.scan.risks.rules import Rule

HOLE = "\0"
"""Stands in a text for a part that is not known until the code runs."""
MAX_TEXT = 4096
MAX_ITEMS = 64
MAX_NAME = 200
_MAX_NAMES = 16
_MAX_SHOWN = 80

Span = tuple[int, int]
Hit = tuple[Rule, int, int]


class Value(NamedTuple):
    names: tuple[str, ...] = ()
    """Dotted names, such as `os.system`."""
    text: str = HOLE
    items: tuple[str, ...] = ()
    """The texts in a list or a mapping."""


UNKNOWN = Value()
Visit = Generator[Any, Value, Value]
"""Yields each node whose value it needs, and returns its own."""


class Unreadable(Exception):
    def __init__(self, rule: Rule) -> None:
        self.rule = rule


@dataclass
class Job:
    """One scan, with what is left of the budgets that the code handed on within it shares."""

    modules: frozenset[str] | None
    characters: int
    deadline: float
    """In this thread's processor time, so that a busy machine does not change the answer."""

    def in_time(self) -> bool:
        return time.thread_time() < self.deadline

    def check(self) -> None:
        if not self.in_time():
            raise Unreadable(rules.TOO_COMPLEX)


def named(names: Iterable[str]) -> Value:
    return Value(tuple(islice(dict.fromkeys(name for name in names if len(name) <= MAX_NAME), _MAX_NAMES)))


def either(values: Sequence[Value]) -> Value:
    """Any of their names, and the last text that is known."""
    known = next((value for value in reversed(values) if value[1:] != UNKNOWN[1:]), UNKNOWN)
    return Value(named(name for value in values for name in value.names).names, known.text, known.items)


def collection(values: Sequence[Value]) -> Value:
    return Value(either(values).names, items=tuple(value.text for value in values[:MAX_ITEMS]))


def joined(texts: Iterable[str], separator: str = "", most: int = MAX_TEXT) -> str:
    parts: list[str] = []
    for text in texts:
        for part in (separator[: most + 1], text) if parts else (text,):
            if len(part) > most:
                return "".join(parts) + part[:most] + HOLE
            parts.append(part)
            most -= len(part)
    return "".join(parts)


def is_name(text: str) -> bool:
    return len(text) <= MAX_NAME and HOLE not in text


class Scopes:
    """What each variable may be. A later binding adds to an earlier one, as either may be in force."""

    def __init__(self) -> None:
        self._values: dict[str, list[Value]] = {}
        self._frames: list[set[str]] = [set()]

    def enter(self) -> None:
        self._frames.append(set())

    def leave(self) -> None:
        for name in self._frames.pop():
            self._values[name].pop()

    def get(self, name: str) -> Value | None:
        return values[-1] if (values := self._values.get(name)) else None

    def declare(self, name: str, value: Value) -> None:
        if name in self._frames[-1]:
            self.assign(name, value)
        else:
            self._frames[-1].add(name)
            self._values.setdefault(name, []).append(value)

    def assign(self, name: str, value: Value) -> None:
        if values := self._values.get(name):
            values[-1] = value._replace(names=named(value.names + values[-1].names).names)
        else:
            self._frames[0].add(name)
            self._values[name] = [value]


class Reader:
    def __init__(self, data: bytes, job: Job) -> None:
        self.data, self.job = data, job
        self.hits: dict[Hit, None] = {}
        self.handed: dict[tuple[str, str], list[Span]] = {}
        self.scopes = Scopes()

    def read(self) -> None:
        raise NotImplementedError

    def report(self, rule: Rule, span: Span) -> None:
        self.hits[rule, *span] = None

    def hand_on(self, language: str, text: str, span: Span) -> None:
        if text != HOLE:
            self.handed.setdefault((language, text), []).append(span)

    def admit(self, module: str, separator: str, span: Span) -> None:
        """A listed module admits those below it."""
        if self.job.modules is None:
            return
        if not is_name(module) or ".." in module.split("/"):
            self.report(rules.UNRESOLVED if HOLE in module else _naming(rules.UNRESOLVED, module), span)
            return
        parts = module.split(separator)
        if not any(separator.join(parts[: count + 1]) in self.job.modules for count in range(len(parts))):
            self.report(_naming(rules.UNLISTED, module.removesuffix(".*")), span)

    def sent(self, values: Iterable[Value], span: Span) -> None:
        if any(rules.POOL_PROTOCOL.search(joined((value.text, *value.items), " ")) for value in values):
            self.report(rules.POOL, span)


def _naming(rule: Rule, module: str) -> Rule:
    shown = printable(module[: _MAX_SHOWN + 1])
    return rule._replace(why=f"{rule.why}: {shown[:_MAX_SHOWN]}{'...' * (len(shown) > _MAX_SHOWN)}")


def each(nodes: Iterable[Any]) -> Generator[Any, Value, list[Value]]:
    values = []
    for node in nodes:
        values.append((yield node))
    return values


def walk(root: Visit, visit: Callable[[Any], Visit | Value], job: Job) -> None:
    stack = [root]
    answer: Any = None
    steps = 0
    while stack:
        if steps % 64 == 0:
            job.check()
        steps += 1
        try:
            step = visit(stack[-1].send(answer))
        except StopIteration as done:
            stack.pop()
            answer = done.value
            continue
        if isinstance(step, Value):
            answer = step
        else:
            stack.append(step)
            answer = None


def visitors(table: str) -> dict[str, str]:
    """The method for each type of node, from entries of the form `method:type,type`."""
    entries = (entry.split(":") for entry in table.split())
    return {kind: method for method, kinds in entries for kind in kinds.split(",")}
