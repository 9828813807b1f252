"""What two `network` or `secrets` sections both allow. Imported only when there are rules to compare.

Two lists of rules meet pair by pair. A rule's rate or budget is shared out among the pieces that it is cut
into, so that cutting it never multiplies it.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import ceil

from msgspec.structs import replace

from fumehood.policy.hosts import block, covers
from fumehood.policy.ranges import special
from fumehood.policy.sections import FrozenTable, Ports, Rate, Rule, Secret


def rules(a: tuple[Rule, ...], b: tuple[Rule, ...]) -> tuple[Rule, ...]:
    if set(a) == set(b):
        return a
    shared = set(a) & set(b)
    pairs = [(x, y) for x in a for y in b if (x == y or not {x, y} <= shared) and _meet(x, y)]
    left, right = Counter(x for x, _ in pairs), Counter(y for _, y in pairs)
    met = (_meet(_share(x, left[x]), _share(y, right[y])) for x, y in pairs)
    pieces = list(dict.fromkeys(filter(None, met)))
    for host, ports, size in sorted({(rule.host, rule.ports, rule.bytes) for rule in a + b if rule.bytes}):
        pieces = _capped(pieces, Rule(host, ports), size)
    return tuple(dict.fromkeys(pieces))


def secrets(a: Mapping[str, Secret], b: Mapping[str, Secret]) -> FrozenTable[Secret]:
    kept = {}
    for name, secret in a.items():
        if name in b and b[name].source == secret.source and (hosts := rules(secret.hosts, b[name].hosts)):
            ttl = min(filter(None, (secret.ttl, b[name].ttl)), default=None)
            kept[name] = Secret(secret.source, hosts, ttl)
    return FrozenTable(kept)


def fits(pattern: str, text: str, star: str = "*") -> bool:
    """Whether a path pattern matches, in one pass. Given another pattern, whether it covers that whole."""
    first, *rest = pattern.split(star)
    if not rest or not text.startswith(first):
        return pattern == text
    position = len(first)
    for piece in rest[:-1]:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.endswith(rest[-1], position)


def no_wider(rule: Rule, than: Rule) -> bool:
    """Whether every request that a rule admits is one that the other would, hosts and ports aside."""
    methods = not than.methods or (bool(rule.methods) and set(rule.methods) <= set(than.methods))
    paths = not than.paths or (bool(rule.paths) and _covered(rule.paths, than.paths) == set(rule.paths))
    return methods and paths and not than.rate and not than.bytes


def _meet(a: Rule | None, b: Rule | None) -> Rule | None:
    if not a or not b or not (host := _host(a.host, b.host)) or not (ports := _ports(a.ports, b.ports)):
        return None
    methods, paths = set(a.methods or b.methods), set(a.paths or b.paths)
    if a.methods and b.methods and not (methods := methods & set(b.methods)):
        return None
    if a.paths and b.paths and not (paths := _covered(a.paths, b.paths) | _covered(b.paths, a.paths)):
        return None
    rate = _slower(a.rate, b.rate) if a.rate and b.rate else a.rate or b.rate
    return Rule(host, ports, tuple(sorted(methods)), tuple(sorted(paths)), rate)


def _host(a: str, b: str) -> str | None:
    for outer, inner in ((a, b), (b, a)):
        # Naming a private address opens it, which "*" does not.
        if covers(outer, inner) and not (outer == "*" and (named := block(inner)) and special(named)):
            return inner
    return None


def _ports(a: Ports, b: Ports) -> Ports:
    spans = ((max(x[0], y[0]), min(x[1], y[1])) for x in a for y in b)
    return tuple((low, high) for low, high in spans if low <= high)


def _covered(paths: Iterable[str], patterns: tuple[str, ...]) -> set[str]:
    return {path for path in paths if any(fits(pattern, path) for pattern in patterns)}


def _slower(a: Rate, b: Rate) -> Rate:
    """A rate that keeps both: the smaller burst, in a window long enough for the other's count."""
    count = min(a.count, b.count)
    milliseconds = max(ceil(round(rate.seconds * 1000, 6) / (rate.count // count)) for rate in (a, b))
    return Rate(count, milliseconds / 1000)


def _share(rule: Rule, pieces: int) -> Rule | None:
    """The rule with one piece's share of its rate; None if that comes to nothing."""
    if not rule.rate:
        return rule
    count = rule.rate.count // pieces
    return replace(rule, rate=Rate(count, rule.rate.seconds)) if count else None


def _capped(pieces: list[Rule], scope: Rule, size: int) -> list[Rule]:
    """A budget binds all traffic with its hosts, so it is laid on whichever pieces reach them."""
    carriers: list[Rule] = []
    for piece in sorted(pieces, key=repr):
        if _host(piece.host, scope.host) and _ports(piece.ports, scope.ports):
            # A second copy of a piece would double its rate.
            part = piece if piece.rate or _within(piece, scope) else _meet(piece, scope)
            if part and not any(_within(part, carrier) for carrier in carriers):
                carriers = [*(carrier for carrier in carriers if not _within(carrier, part)), part]
    share = max(size // max(len(carriers), 1), 1)
    capped = {carrier: replace(carrier, bytes=min(share, carrier.bytes or share)) for carrier in carriers}
    return [capped.get(piece, piece) for piece in (*pieces, *carriers)]


def _within(inner: Rule, outer: Rule) -> bool:
    return _host(outer.host, inner.host) == inner.host and _ports(outer.ports, inner.ports) == inner.ports
