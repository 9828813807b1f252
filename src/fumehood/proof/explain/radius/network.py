"""Which hosts can be reached, and which credentials and budgets spent there. A denial beats a grant."""

from collections.abc import Iterator

from msgspec import to_builtins

from fumehood.policy import Rule, format_size
from fumehood.policy.hosts import block
from fumehood.proof.explain.report import Line
from fumehood.proof.explain.rules import endpoint, is_loopback, meeting, requests
from fumehood.proof.explain.situation import Situation


def reaching(situation: Situation) -> Iterator[Line]:
    network, rules = situation.policy.network, situation.outward
    if situation.plan.networked and not situation.networked:
        yield Line("reach", False, "no-network", "even what the policy allows", promises=("NET-3",))
    for rule in rules:
        origin = "" if rule in network.allow else ", for network.registries"
        yield _rule(rule, True, requests(rule) + origin)
    yield from _loopback(situation)
    if situation.registries:
        text = "up to 16 public hosts where those indexes keep files, with GET or HEAD"
        yield Line("reach", True, "file-hosts", text, promises=("NET-3",))
    pins = {name: at for name, at in network.hosts.items() if situation.judge.name(name).effect == "allow"}
    pins.pop("localhost", None)
    if rules and pins:
        listed = tuple(f"{name} at {address}" for name, address in pins.items())
        yield Line("reach", True, "pins", "pinned names", listed, ("NET-6",), {"pins": pins})
    if situation.networked and network.publish:
        ports = tuple(f"127.0.0.1:{outer or 'any'} to {inner}" for outer, inner in network.publish)
        yield Line("reach", True, "published", "whoever connects to a published port", ports, ("NET-3",))
    if not rules:
        yield Line("reach", False, "other-hosts", "any host, not even by DNS", promises=("NET-1", "NET-5"))
        return
    for rule in network.deny:
        yield _rule(rule, False, requests(rule))
    if network.require_tls:
        yield Line("reach", False, "plaintext", "any host without TLS", promises=("NET-3",))
    yield Line("reach", False, "private", "a private address that is not named above", promises=("NET-6",))
    yield Line("reach", False, "other-hosts", "any other host or port, or UDP", promises=("NET-1", "NET-5"))


def spending(situation: Situation) -> Iterator[Line]:
    if not situation.networked:
        return
    policy = situation.policy
    allowed = [rule for rule in situation.outward if rule in policy.network.allow]
    for name, secret in policy.secrets.items():
        hosts = tuple(dict.fromkeys(endpoint(both) for h in secret.hosts for both in meeting(h, allowed)))
        text = f"the secret {name}, at" if hosts else f"the secret {name}: no allow rule reaches its hosts"
        # Only the kind of source, since a command's text may hold a password.
        detail: dict[str, object] = {"name": name, "source": secret.source.partition(":")[0]}
        yield Line("spend", bool(hosts), "secret", text, hosts, ("SEC-1",), detail)
    if policy.secrets:
        yield Line("read", False, "secret-values", "a secret's value", promises=("SEC-1", "SEC-2"))
    if situation.registries and situation.registries.credentials:
        yield Line("spend", True, "registry-login", "your registry login, on downloads", promises=("NET-3",))
    if size := policy.network.bytes:
        yield Line("spend", False, "traffic", f"over {format_size(size)} of traffic", promises=("NET-3",))


def _loopback(situation: Situation) -> Iterator[Line]:
    """A rule for a loopback address does let an allowed name resolve to it."""
    rules = [rule for rule in situation.reachable if is_loopback(rule.host)]
    if rules:
        text = (
            "the host at these, since loopback is always the sandbox's own (pin a name to 127.0.0.1 in "
            "network.hosts, and allow that name)"
        )
        yield Line("reach", False, "own-loopback", text, tuple(map(endpoint, rules)), ("NET-2",))
    addresses = tuple(endpoint(rule) for rule in rules if block(rule.host))
    if addresses and not all(block(rule.host) for rule in situation.outward):
        text = "the host's loopback, only by an allowed name that resolves to it"
        yield Line("reach", True, "loopback-by-name", text, addresses, ("NET-6",))


def _rule(rule: Rule, can: bool, text: str) -> Line:
    return Line("reach", can, "rule", text, (endpoint(rule),), ("NET-3",), to_builtins(rule))
