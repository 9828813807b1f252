"""Network rules in words, and where they meet."""

from collections.abc import Iterable

from fumehood.policy import Rule, format_size, overlap
from fumehood.policy.hosts import block
from fumehood.policy.network import spelled_rate
from fumehood.policy.ranges import special
from fumehood.policy.sections import WEB_PORTS


def scope(rule: Rule) -> Rule:
    return Rule(rule.host, rule.ports)


def endpoint(rule: Rule) -> str:
    """With its ports, always."""
    if rule.ports != WEB_PORTS:
        return str(scope(rule))
    return f"[{rule.host}]:80,443" if ":" in rule.host else f"{rule.host}:80,443"


def requests(rule: Rule) -> str:
    if rule.methods or rule.paths:
        text = f"{', '.join(rule.methods) or 'any method'} on {', '.join(rule.paths) or 'any path'}"
    else:
        text = "any traffic"
    caps = [rule.rate and spelled_rate(rule.rate), rule.bytes and format_size(rule.bytes)]
    return text + "".join(f", up to {cap}" for cap in caps if cap)


def meeting(rule: Rule, others: Iterable[Rule]) -> list[Rule]:
    """The hosts and ports that an allow rule shares with each of the others."""
    return [both for other in others for both in overlap.rules((scope(rule),), (scope(other),))]


def is_loopback(host: str) -> bool:
    """A connection to it stays in the sandbox, and never meets the proxy."""
    return addresses.is_loopback if (addresses := block(host)) else host == "localhost"


def private_kind(host: str) -> str | None:
    """Such as "loopback", for an address or a range that is not public."""
    return special(addresses) if (addresses := block(host)) else None
