"""Which targets are models, and which could lead to one. No I/O."""

from collections.abc import Sequence

from fumehood.egress.models import Accountant
from fumehood.egress.rules import Target, matches
from fumehood.policy import Network, overlap
from fumehood.policy.hosts import block
from fumehood.policy.sections import EVERY_PORT, WEB_PORTS


class Models:
    def __init__(self, accountant: Accountant, ceiling: Network) -> None:
        """`ceiling` is what the operator wrote. A sandbox's own rules may be of a tenant's choosing."""
        self.accountant, self._ceiling = accountant, ceiling
        hosts = accountant.hosts
        self.within_reach = hosts if ceiling.ask_unlisted else overlap.rules(ceiling.allow, hosts)
        named = overlap.rules(tuple(rule for rule in ceiling.allow if rule.host != "*"), hosts)
        listed = (rule.ports for rule in (*hosts, *named) if rule.ports != EVERY_PORT)
        self._ports = set(WEB_PORTS).union(*listed)

    def names(self, target: Target) -> bool:
        return any(matches(rule, target) for rule in self.accountant.hosts)

    def suspects(self, target: Target) -> bool:
        """An address, or a name that the workload picked, may be a model's server under another guise."""
        if not self.within_reach or not any(low <= target.port <= high for low, high in self._ports):
            return False
        return bool(block(target.host)) or all(rule.host != target.host for rule in self._ceiling.allow)

    def are_at(self, addresses: Sequence[str], port: int) -> bool:
        """Whether one of them is listed as a model's, or is where a model's name is pinned."""
        pinned = (name for name, address in self._ceiling.hosts.items() if address in addresses)
        return any(self.names(Target(address, port)) for address in addresses) or any(
            matches(rule, Target(name, port)) for name in pinned for rule in self.within_reach
        )
