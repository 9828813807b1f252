"""What one policy allows and another does not, key by key. What cannot be shown to be no wider is wider.

A rule takes the two policies, and words each thing that only the second allows. Run the other way round, the
same rule gives what a change narrows. A new key of the policy needs one row in `RULES`.
"""

from collections.abc import Iterator

from fumehood.policy import Policy
from fumehood.policy.actions import Filters
from fumehood.policy.sections import ISOLATIONS
from fumehood.promises import PROMISES
from fumehood.proof.explain.amounts import LIMITS
from fumehood.proof.explain.report import Change, Comparison
from fumehood.proof.explain.widening import actions, files, network, variables
from fumehood.proof.explain.widening.forms import Pair, Rule, added, amount, switch

RULES: dict[str, Rule] = {
    "extends": lambda pair: (),  # It is merged into the other keys by now.
    "accept_unenforced": added(lambda p: p.accept_unenforced, "run where {} is not kept".format),
    "isolation": lambda pair: (
        [f"run with only {pair.new.isolation} isolation"]
        if ISOLATIONS.index(pair.new.isolation) < ISOLATIONS.index(pair.old.isolation)
        else []
    ),
    "files.read": files.read,
    "files.write": files.write,
    "files.deny": files.deny,
    "files.workspace": files.workspace,
    "files.exec_tmp": switch(lambda p: p.files.exec_tmp, "execute files in scratch space"),
    "files.toolchains": switch(lambda p: p.files.toolchains, "read the toolchains that PATH leads to"),
    "files.cache": files.cache,
    "files.protect": switch(lambda p: not p.files.protect, "change files that the host executes"),
    "files.unprotect": files.unprotect,
    "env.pass": variables.passed,
    "env.set": variables.fixed,
    **{f"limits.{key}": amount(f"limits.{key}", words) for key, words in LIMITS.items()},
    "limits.hard": switch(lambda p: not p.limits.hard, "run where a limit is only watched"),
    "network.allow": network.allow,
    "network.deny": network.deny,
    "network.hosts": network.pins,
    "network.ca_file": network.trust,
    "network.registries": added(lambda p: p.network.registries, "download from {}'s index".format),
    "network.require_tls": switch(lambda p: not p.network.require_tls, "connect without TLS"),
    "network.bytes": amount("network.bytes", network.TRAFFIC),
    "network.publish": added(lambda p: p.network.publish, network.published),
    "network.ask_unlisted": switch(lambda p: p.network.ask_unlisted, "reach any public host with approval"),
    "secrets": variables.secrets,
    "commands.allow": actions.allowed,
    "commands.ask": actions.asked,
    "commands.deny": actions.denied,
    "commands.destructive": actions.destructive,
    "code.languages": actions.cells,
    "code.interpreters": actions.interpreters,
    "code.ask_at": actions.score("code.ask_at", " unasked"),
    "code.deny_at": actions.score("code.deny_at", ""),
    "code.modules": actions.modules,
    **{key: actions.filters(key) for key in map("filters.{}".format, Filters.__struct_fields__)},
    "tools": actions.tools,
    **{key: actions.allowance(key) for key in ("users.rate", "users.budget")},
    "flow.destinations": added(lambda p: p.flow.destinations, "send to {} unasked once tainted".format),
    "flow.allowed_hosts": switch(
        lambda p: p.flow.allowed_hosts, "take private data to allowed hosts unasked"
    ),
    "approvals.tiers": actions.tiers,
    "approvals.timeout": actions.timeout,
    "approvals.second_person": switch(
        lambda p: not p.approvals.second_person, "have its user approve tier 4"
    ),
    "approvals.queue": switch(lambda p: p.approvals.queue, "be approved through the queue"),
    "approvals.webhook": actions.webhook,
    **{key: actions.sink(key) for key in ("audit.syslog", "audit.webhook", "audit.otlp")},
}


def compare(old: Policy, new: Policy, workspace: str) -> Comparison:
    widens = _changes(Pair(old, new, workspace))
    return Comparison(bool(widens), widens, _changes(Pair(new, old, workspace, is_reversed=True)))


def _changes(pair: Pair) -> list[Change]:
    changes = [Change(key, text) for key, rule in RULES.items() for text in dict.fromkeys(rule(pair))]
    said = {change.key for change in changes}
    return changes + [change for change in _unrequired(pair) if change.key not in said]


def _unrequired(pair: Pair) -> Iterator[Change]:
    """A key may keep its value and no longer be stated, and then its promise is no longer required."""
    for promise in PROMISES.values():
        stated = pair.old.stated.intersection(promise.asked_by)
        was_required = stated and promise.id not in pair.old.accept_unenforced
        if was_required and not promise.by_default and pair.new.stated.isdisjoint(promise.asked_by):
            why = "now" if pair.is_reversed else "not"
            yield Change(min(stated), f"run where {promise.id} is not kept, as the key is {why} stated")
