"""The verdict on one action, with the rule that gave it."""

from typing import Literal, NamedTuple, Self


class Decision(NamedTuple):
    effect: Literal["allow", "ask", "deny"]
    rule: str
    """The policy key, and the entry of it, that decided."""
    reason: str = ""
    """For a refusal: why, and the change of policy that would allow the action."""

    @classmethod
    def allow(cls, rule: str) -> Self:
        return cls("allow", rule)

    @classmethod
    def deny(cls, rule: str, reason: str) -> Self:
        return cls("deny", rule, reason)
