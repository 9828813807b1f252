"""The rules that several keys share."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple, TypeVar

from fumehood.policy import Policy
from fumehood.proof.explain.amounts import Amount

T = TypeVar("T")


class Pair(NamedTuple):
    old: Policy
    new: Policy
    workspace: str
    """Where to look for links. What is found there can only make a change wider."""
    is_reversed: bool = False
    """`new` is the earlier policy, and the words read on from "it can no longer"."""


Rule = Callable[[Pair], Iterable[str]]


def switch(allows: Callable[[Policy], bool], text: str) -> Rule:
    return lambda pair: [text] if allows(pair.new) and not allows(pair.old) else []


def added(entries: Callable[[Policy], tuple[T, ...]], words: Callable[[T], str]) -> Rule:
    return lambda pair: [words(entry) for entry in entries(pair.new) if entry not in entries(pair.old)]


def amount(key: str, kind: Amount) -> Rule:
    def rule(pair: Pair) -> Iterator[str]:
        old, new = map(attrgetter(key), (pair.old, pair.new))
        if old is not None and (new is None or new > old):
            bound = "with no limit" if new is None else f"up to {kind.spell(new)}"
            before = "it had no limit" if new is None else f"the limit was {kind.spell(new)}"
            yield f"spend over {kind.words(old)}" + (f" ({before})" if pair.is_reversed else f", {bound}")

    return rule
