"""The keys of `network`. A lost denial is judged by itself, so a grant need only be within the old grants."""

import re
from collections.abc import Iterator
from math import ceil
from pathlib import Path

from fumehood.egress.rules import Judge
from fumehood.policy import Network, Rate, Rule, format_size
from fumehood.policy.hosts import block, covers
from fumehood.policy.sections import EVERY_PORT
from fumehood.proof.explain.amounts import Amount
from fumehood.proof.explain.rules import endpoint, meeting, private_kind, requests, scope
from fumehood.proof.explain.widening.forms import Pair
from fumehood.proof.explain.widening.requests import admits, pieces, takes_in

TRAFFIC = Amount("traffic", format_size, "of traffic")


def allow(pair: Pair) -> Iterator[str]:
    old, new = pair.old.network, pair.new.network
    # A rule that stays keeps its own rate. That of one that went can be shared out.
    spare = {rule: rule.rate.count for rule in old.allow if rule.rate and rule not in new.allow}
    for rule in new.allow:
        if rule in old.allow:
            continue
        parts = _undenied(rule, new, old.allow)
        free = [other for other in old.allow if not other.rate]
        rest = [part for part in parts if not any(admits(other, part) for other in free)]
        if rest and not _draw(rule.rate, rest, spare):
            yield f"reach {endpoint(rule)} ({requests(rule)})"
        elif parts and _may_lead_inward(rule, old, new):
            yield f"reach {endpoint(rule)} at a private address that another rule names"
    for rule in old.allow:
        if rule.bytes and _most_traffic(scope(rule), new) > rule.bytes:
            yield f"exchange over {format_size(rule.bytes)} with {endpoint(rule)}"


def deny(pair: Pair) -> Iterator[str]:
    new = pair.new.network
    for rule in pair.old.network.deny:
        if any(_may_be_reached(part, new) for part in _undenied(rule, new, new.allow)):
            yield f"reach {endpoint(rule)} ({requests(rule)})"


def pins(pair: Pair) -> Iterator[str]:
    old, new = pair.old.network, pair.new.network
    for name in sorted({*old.hosts, *new.hosts}):
        if old.hosts.get(name) == new.hosts.get(name):
            continue
        learnable = new.registries and _undenied(Rule(name, EVERY_PORT), new, ())
        if learnable or Judge(new).name(name).effect == "allow":
            yield f"reach {name} at {new.hosts.get(name, 'the address that DNS gives')}"


def trust(pair: Pair) -> Iterator[str]:
    """By content, since two checkouts hold one file at two paths."""
    old, new = pair.old.network.ca_file, pair.new.network.ca_file
    if new and not (old and _certificates(new) <= _certificates(old)):
        yield f"reach servers that {new} vouches for"


def published(ports: tuple[int, int]) -> str:
    return f"offer its port {ports[1]} on 127.0.0.1:{ports[0] or 'any'}"


def _undenied(rule: Rule, network: Network, others: tuple[Rule, ...]) -> list[Rule]:
    parts = pieces(rule, (*network.deny, *others))
    return [part for part in parts if not any(takes_in(denial, part) for denial in network.deny)]


def _may_be_reached(part: Rule, network: Network) -> bool:
    """Any name may lead to a denied address, and an index may name any host."""
    hosts = [rule.host for rule in network.allow if rule.has_port(part.ports[0][0])]
    meets = any(block(part.host) or covers(host, part.host) or covers(part.host, host) for host in hosts)
    return meets or bool(network.registries)


def _draw(rate: Rate | None, parts: list[Rule], spare: dict[Rule, int]) -> bool:
    """Take from one old rule as many requests as the rate lets through in that rule's window."""
    for rule, left in spare.items():
        if rate and rule.rate and all(admits(rule, part) for part in parts):
            burst = rate.count * ceil(round(rule.rate.seconds / rate.seconds, 9))
            if burst <= left:
                spare[rule] -= burst
                return True
    return False


def _may_lead_inward(rule: Rule, old: Network, new: Network) -> bool:
    """A private address with request rules opens to a name once the name's rules are no wider than those."""
    guarded = [other for other in old.allow if private_kind(other.host) and other != scope(other)]
    named = [other for other in new.allow if private_kind(other.host)]
    return not block(rule.host) and any(meeting(other, named) for other in guarded)


def _most_traffic(hosts: Rule, network: Network) -> float:
    """A bound on the bytes exchanged with these hosts and ports. Each budget counts once."""
    budgets = {rule: rule.bytes for rule in network.allow if rule.bytes}
    parts = [part for met in meeting(hosts, network.allow) for part in _undenied(met, network, network.allow)]
    total = 0.0
    while parts:
        held = {rule: [part for part in parts if admits(scope(rule), part)] for rule in budgets}
        if not (best := min(filter(held.get, held), key=lambda r: budgets[r] / len(held[r]), default=None)):
            return network.bytes or float("inf")
        total += budgets[best]
        parts = [part for part in parts if part not in held[best]]
    whole = (size for rule, size in budgets.items() if meeting(hosts, [rule]) == [hosts])
    return min(total, network.bytes or total, *whole)


def _certificates(path: str) -> set[bytes]:
    content = Path(path).read_bytes()
    found = re.findall(rb"-----BEGIN .*?-----END ", content, re.DOTALL) or [content]
    return {b"".join(certificate.split()) for certificate in found}
