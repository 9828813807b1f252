"""A policy written out again, as one document that needs no other file to extend.

Whatever is written is read back and compared, so a fault here is an error and never a looser policy.
"""

import json
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from fumehood.errors import PolicyError
from fumehood.policy.actions import Budget, CommandRule, Endpoint, Filter, Review
from fumehood.policy.network import spelled, spelled_rate
from fumehood.policy.policy import Policy, _settings
from fumehood.policy.presets import DEFAULT, PRESETS
from fumehood.policy.sections import EVERY_PORT, WEB_PORTS, Ports, Rate, Rule, Secret
from fumehood.policy.units import format_duration, format_size, parse_duration, parse_size


def document(policy: Policy) -> dict[str, Any]:
    """Plain JSON, which `Policy.from_dict` reads as a policy with the same digest.

    Only what `narrow` made may have no such document. It is then said more strictly, or is a `PolicyError`.
    """
    if policy.tool_bounds:
        raise _unsayable("its tools are bounded by those of the policy that narrowed it")
    if policy.unvouched_hosts:
        policy = replace(policy, unvouched_hosts=(), flow=replace(policy.flow, allowed_hosts=False))
    written = _over(DEFAULT, policy)
    read = Policy.from_dict(written)
    if read.digest == policy.digest:
        return written
    for preset in PRESETS:  # What a preset supplies is not `stated`, so only that preset can say it.
        with suppress(PolicyError):
            if Policy.from_dict(other := _over(preset, policy)).digest == policy.digest:
                return other
    if replace(read, stated=policy.stated).digest != policy.digest:
        raise _unsayable("it would be read back with another meaning")
    return written


def _unsayable(why: str) -> PolicyError:
    return PolicyError(f"this policy cannot be written as one document: {why}; write it out without narrow()")


def sections(policy: Policy, keys: Container[str]) -> dict[str, Any]:
    """These keys alone, as a document has them. One that is unset is "none"."""
    written: dict[str, Any] = {}
    for key, value in _settings(policy).items():
        if key in keys:
            section, _, name = key.rpartition(".")
            table = written.setdefault(section, {}) if section else written
            table[name] = "none" if value is None else (_SPELLINGS.get(key) or _plain)(value)
    return written


def _over(preset: str, policy: Policy) -> dict[str, Any]:
    beneath = _settings(Policy.preset(preset))
    changed = {key for key, value in _settings(policy).items() if value != beneath[key]}
    return ({} if preset == DEFAULT else {"extends": preset}) | sections(policy, changed | policy.stated)


def _plain(value: object) -> Any:
    match value:
        case Rule():
            return _rule(value, WEB_PORTS)
        case Rate():
            return _rate(value)
        case Budget(amount, seconds):
            return f"{Decimal(repr(amount)):f}" + (f"/{_duration(seconds)}" if seconds else "")
        case CommandRule(_, when):
            if len(when) > 1:
                raise _unsayable(f"the command rule for {value} has the conditions of two policies")
            return {"command": str(value), "when": when[0]} if when else str(value)
        case Secret(source, hosts, ttl):
            return _table({"from": source, "hosts": hosts, "ttl": ttl and _duration(ttl)})
        case Endpoint(url, secret):
            return _table({"url": url, "secret": secret and f"env:{secret}"})
        case Review(key=key):
            return _table(asdict(value) | {"key": key and f"env:{key}", "timeout": _duration(value.timeout)})
        case Filter(options=options):
            schema = {"schema": json.loads(options["schema"])} if "schema" in options else {}
            return _table(asdict(value) | {"options": None, **options}) | schema
        case Struct():
            return _table(asdict(value))
        case Mapping():
            return _table(value)
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def _table(fields: Mapping[str, object]) -> dict[str, Any]:
    return {name: _plain(value) for name, value in fields.items() if value is not None}


def _rule(rule: Rule, usual: Ports) -> str | dict[str, Any]:
    host = spelled(Rule(rule.host, WEB_PORTS if rule.ports == usual else rule.ports))
    if rule.ports == WEB_PORTS != usual:
        host = f"[{host}]:80,443" if ":" in host else f"{host}:80,443"
    fields = {"methods": rule.methods or None, "paths": rule.paths or None, "rate": rule.rate}
    more = _table(fields | {"bytes": rule.bytes and _size(rule.bytes)})
    return {"host": host, **more} if more else host


def _rate(rate: Rate) -> str:
    return spelled_rate(rate) if rate.seconds % 1 == 0 else f"{rate.count}/{_duration(rate.seconds)}"


def _duration(seconds: float) -> str:
    return text if parse_duration(text := format_duration(seconds)) == seconds else f"{seconds!r}s"


def _size(size: int) -> str:
    with suppress(ValueError):  # Rounding may take it out of range.
        if parse_size(text := format_size(size)) == size:
            return text
    return f"{size}B"


_SPELLINGS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("limits.time", "limits.cpu_time", "limits.lifetime", "approvals.timeout"), _duration),
    **dict.fromkeys(("limits.memory", "limits.disk", "limits.file_size", "limits.output"), _size),
    "network.bytes": _size,
    "network.deny": lambda rules: [_rule(rule, EVERY_PORT) for rule in rules],
    "network.publish": lambda pairs: [f"{outer}:{inner}" for outer, inner in pairs],
}
