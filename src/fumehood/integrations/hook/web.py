"""A fetch, by the network rules. Claude Code does the fetching, so only the URL can be judged."""

import re
from decimal import Decimal

from fumehood.decision import Decision
from fumehood.egress.addresses import off_limits
from fumehood.egress.loans import Loans
from fumehood.egress.rules import Judge, Target, matches
from fumehood.gate.scopes import urls
from fumehood.integrations.hook.event import Context
from fumehood.policy import Rule, refusals
from fumehood.policy.hosts import block
from fumehood.policy.network import spelled_rate

_ALLOW = "network.allow"


def judge(context: Context, url: str) -> Decision:
    try:
        scheme, host, port, path = urls.split(re.sub(r"^ws(?=s?://)", "http", url))
    except ValueError as error:
        return Decision.deny(_ALLOW, f"{url.partition('?')[0]!r:.200} is refused: {error}")
    if scheme == "http" and context.policy.network.require_tls:
        return Decision.deny("network.require_tls", "the URL is not https; to allow it, turn that key off")
    rules = Judge(context.policy.network)
    rules.lend(Loans(_granted(context, _ALLOW), _granted(context, "network.deny"), {}))
    ports = (80, 443) if (scheme, port) == ("http", 80) else (port,)  # Claude Code upgrades it to https.
    verdicts = [_verdict(context, rules, Target(host, each), path) for each in ports]
    decision = max(verdicts, key=lambda verdict: ("allow", "ask", "deny").index(verdict.effect))
    if decision.effect == "deny":
        return decision._replace(
            reason=re.sub(r"use --allow ([^\s;]+)", rf'add "\1" to {_ALLOW}', decision.reason)
        )
    rule = next((rule for rule in rules.allowed if decision.rule == f"{_ALLOW}: {rule}"), None)
    if objection := _leak(context, rules, host):
        also = f"{decision.reason}. Also, " * (decision.effect == "ask")
        decision = Decision("ask", f"{objection.rule}: {host}", also + objection.reason)
    return (rule and _too_fast(context, rule)) or decision


def _verdict(context: Context, rules: Judge, target: Target, path: str) -> Decision:
    decision = rules.request(target, "GET", path.encode())[0]
    is_address = bool(block(target.host))
    is_local = off_limits(target.host) if is_address else not urls.covers("*", target.host)
    if rules.is_unlisted(target) and context.policy.network.ask_unlisted and not (is_address and is_local):
        return Decision("ask", _ALLOW, f"{target} is not in {_ALLOW}")
    is_named = any(rule.host != "*" and matches(rule, target) for rule in rules.allowed)
    if decision.effect == "allow" and is_local and not is_named:
        return refusals.not_public(str(target), "a local name")
    return decision


def _granted(context: Context, key: str) -> dict[Rule, str]:
    lifts = [lift for lift in context.orders.lifts(context.caller) if lift.rule.startswith(f"{key}: ")]
    if not lifts:
        return {}
    from fumehood.gate.grants import network_rule

    return {network_rule(key, lift.rule.partition(": ")[2]): f"lifted by grant {lift.id}" for lift in lifts}


def _leak(context: Context, rules: Judge, host: str) -> Decision | None:
    policy = context.policy
    if "private" not in context.ledger.labels() or (policy.flow.allowed_hosts and rules.names(host, ())):
        return None
    if any(lift.rule == f"flow.destinations: {host}" for lift in context.orders.lifts(context.caller)):
        return None
    from fumehood.gate.recall import recalled

    return recalled(context.ledger).host_objection(host, policy)


def _too_fast(context: Context, rule: Rule) -> Decision | None:
    """If not, the fetch takes its turn."""
    if not rule.rate:
        return None
    from fumehood.gate.meter import Charge
    from fumehood.gate.recall import LedgerMeter

    rate, meter, user = rule.rate, LedgerMeter(context.ledger), context.caller.user
    charge = Charge(f"{_ALLOW}: {rule}", spelled_rate(rate), Decimal(rate.count), rate.seconds, Decimal(1))
    with context.ledger.alone():
        if not (refusal := meter.objection(user, charge)):
            meter.book(user, [charge], context.event.tool_use_id, None)
    return refusal
