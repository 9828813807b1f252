"""What grants and a person's approvals do to a sandbox's network rules, for as long as they hold."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from fumehood.policy import Rule


class Loans(NamedTuple):
    """Each rule comes with the words that name its grant or approval in the audit log."""

    granted: Mapping[Rule, str]
    undenied: Mapping[Rule, str]
    approved: Mapping[Rule, str]

    def added(self, own: tuple[Rule, ...]) -> dict[Rule, str]:
        """A grant of a rule that the sandbox has already takes off its rate and its budget."""
        granted = {
            replace(r, rate=None, bytes=None) if r in own else r: why for r, why in self.granted.items()
        }
        return granted | {rule: why for rule, why in self.approved.items() if rule not in granted}

    def lifted(self, deny: tuple[Rule, ...]) -> dict[Rule, str]:
        return {rule: why for rule in deny for grant, why in self.undenied.items() if _lifts(grant, rule)}


def _lifts(grant: Rule, entry: Rule) -> bool:
    """The same entry, on these ports or fewer. A refusal spells ports 80 and 443 as a bare host."""
    return replace(entry, ports=grant.ports) == grant and all(
        any(first <= low and high <= last for first, last in grant.ports) for low, high in entry.ports
    )
