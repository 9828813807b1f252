"""Network rules that reach further than they seem to."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from publicsuffixlist import PSLFILE, PublicSuffixList, encode_idn

from fumehood.proof.explain.dangers.exposure import secret_variables
from fumehood.proof.explain.rules import endpoint, private_kind
from fumehood.proof.explain.situation import Situation


def private_data(situation: Situation) -> list[str]:
    """A request rule does not close the way out, since a GET carries data too.

    A registry is no way out: it takes only downloads, and a stranger cannot read what it was asked.
    """
    plan, network = situation.plan, situation.policy.network
    has_way_out = any(rule in network.allow for rule in situation.outward)
    granted = [grant.path for grant in plan.grants if grant.path not in plan.caches]
    return [*granted, *secret_variables(situation)] if has_way_out else []


def any_host(situation: Situation) -> list[str]:
    return [endpoint(rule) for rule in situation.reachable if rule.host == "*"]


def private_ranges(situation: Situation) -> Iterator[str]:
    for rule in situation.reachable:
        if (kind := private_kind(rule.host)) and ("/" in rule.host or kind == "link-local"):
            yield endpoint(rule)
    for name, address in situation.policy.network.hosts.items():
        if private_kind(address) == "link-local" and situation.judge.name(name).effect == "allow":
            yield f"{name} at {address}"


def public_suffixes(situation: Situation) -> Iterator[str]:
    secrets = situation.policy.secrets
    wildcards = [(rule.host, "") for rule in situation.reachable]
    wildcards += [(rule.host, f" for the secret {name}") for name in secrets for rule in secrets[name].hosts]
    for host, use in wildcards:
        if not host.startswith("*."):
            continue
        if _list().is_public(host[2:]):
            yield host + use
        elif beneath := [suffix for suffix in _suffixes() if suffix.endswith(host[1:])]:
            yield f"{host}{use} (as under {min(beneath, key=len)})"


@cache
def _list() -> PublicSuffixList:
    return PublicSuffixList(accept_unknown=False)


@cache
def _suffixes() -> list[str]:
    """The library says whether a name is a suffix, but not which suffixes lie beneath one."""
    lines = Path(PSLFILE).read_text(encoding="utf-8").splitlines()
    return [encode_idn(line.split()[0]) for line in lines if line.strip() and line[0] not in "/!"]
