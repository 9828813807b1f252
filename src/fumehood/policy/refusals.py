"""What a refusal by the network rules says: why, and the flag or policy line that would allow it.

Whatever came from the workload is escaped and cut short. A query is never repeated, as it may hold a token.
"""

from urllib.parse import quote

from fumehood.decision import Decision
from fumehood.policy.mistakes import shown
from fumehood.policy.sections import Rule
from fumehood.policy.spelling import quoted
from fumehood.policy.units import format_size

_ALLOW = "network.allow"
_LONGEST = 200
_KEPT = "/%:@!$&'()+,;="  # Not *, which a suggested entry would take for a wildcard.


def malformed(what: str, text: str) -> Decision:
    return Decision.deny(_ALLOW, f"{shown(text.partition('?')[0])} is not a valid {what}; no rule allows it")


def unlisted_name(host: str) -> Decision:
    fix = f"--allow {host} for ports 80 and 443, or --allow {host}:PORT"
    return Decision.deny(_ALLOW, f"{host} is not in {_ALLOW}; to allow it, use {fix}")


def unlisted(target: str) -> Decision:
    return Decision.deny(_ALLOW, f"{target} is not in {_ALLOW}; to allow it, use --allow {target}")


def denied(what: str, rule: Rule) -> Decision:
    reason = f"{what} matches {rule} in network.deny; to allow it, remove that entry"
    return Decision.deny(f"network.deny: {rule}", reason)


def not_public(target: str, kind: str) -> Decision:
    reason = f'{target} is not a public address ({kind}), so "*" leaves it out'
    return Decision.deny(_ALLOW, f"{reason}; to allow it, use --allow {target}")


def resolves_inward(host: str, address: str, place: str, kind: str) -> Decision:
    reason = f"{host} resolves to {address}, which is not a public address ({kind})"
    fix = f'--allow {place}, or hosts = {{ "{host}" = "{address}" }} under [network]'
    return Decision.deny(_ALLOW, f"{reason}; to allow it, use {fix}")


def request(target: str, method: str, path: bytes) -> str:
    return f"{method[:_LONGEST]} {_path(path)} on {target}"


def unlisted_request(target: str, method: str, path: bytes) -> Decision:
    # An entry holds no parameters, and is not to be endless.
    entry = _path(path).partition(";")[0]
    entry = entry if entry == quote(path.partition(b"?")[0], _KEPT) else entry + "*"
    line = (
        f"{{ host = {quoted(target)}, methods = [{quoted(method[:_LONGEST])}], paths = [{quoted(entry)}] }}"
    )
    reason = f"no rule admits {request(target, method, path)}; to allow it, add {line} to {_ALLOW}"
    return Decision.deny(_ALLOW, reason)


def ambiguous(target: str, path: bytes, why: str) -> Decision:
    reason = f"the path {_path(path)} cannot be held to the rules for {target}: {why}"
    return Decision.deny(_ALLOW, f"{reason}; to allow any path that is not denied, use --allow {target}")


def too_fast(rule: Rule, wait: int) -> Decision:
    reason = f"the rate of {rule} is used up; wait {wait}s, or raise its rate in {_ALLOW}"
    return Decision.deny(f"{_ALLOW}: {rule}", reason)


def spent(rule: Rule) -> Decision:
    return Decision.deny(f"{_ALLOW}: {rule}", f"the budget of {rule} is used up; raise its bytes in {_ALLOW}")


def all_spent(size: int) -> Decision:
    reason = f"the sandbox's budget of {format_size(size)} is used up; raise bytes under [network]"
    return Decision.deny("network.bytes", reason)


def _path(target: bytes) -> str:
    return quote(target.partition(b"?")[0], _KEPT)[:_LONGEST]
