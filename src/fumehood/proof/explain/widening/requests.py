"""Cut a network rule into pieces so small that each other rule takes a piece whole or not at all."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, product

from fumehood.policy import Rule
from fumehood.policy.hosts import covers
from fumehood.policy.overlap import no_wider
from fumehood.proof.explain.rules import private_kind


def pieces(rule: Rule, others: Iterable[Rule]) -> Iterator[Rule]:
    """Each has one span of ports, and at most one method and one path."""
    edges = sorted({edge for r in (rule, *others) for low, high in r.ports for edge in (low, high + 1)})
    spans = [(low, end - 1) for low, end in pairwise(edges) if rule.has_port(low)]
    for span, method, path in product(spans, rule.methods or [""], rule.paths or [""]):
        yield Rule(rule.host, (span,), (method,) if method else (), (path,) if path else ())


def takes_in(rule: Rule, piece: Rule) -> bool:
    """Rates and budgets aside."""
    if not (covers(rule.host, piece.host) and rule.has_port(piece.ports[0][0])):
        return False
    return no_wider(piece, Rule(rule.host, rule.ports, rule.methods, rule.paths))


def admits(rule: Rule, piece: Rule) -> bool:
    """For an allow rule, whose `*` opens no private address."""
    return takes_in(rule, piece) and not (rule.host == "*" and private_kind(piece.host))
