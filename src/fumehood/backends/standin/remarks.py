"""What a stand-in can say that a guest cannot. It goes in a CONTROL frame, at the latest just before END."""

from typing import Annotated

from msgspec import Meta, Struct

from fumehood.decision import Decision
from fumehood.errors import Denied, PolicyError, SandboxError, Unsupported
from fumehood.escape import printable

LONGEST_TEXT, MOST_DECISIONS = 2000, 100
Text = Annotated[str, Meta(max_length=LONGEST_TEXT)]
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,40}\Z")]
Ruling = tuple[Text, Text]
"""A decision's rule and reason."""
_KINDS: dict[str, type[Exception]] = {"policy": PolicyError, "unsupported": Unsupported, "value": ValueError}


class Refusal(Struct, frozen=True):
    """An exception, as it crosses. One of a kind that is not known here is a `SandboxError`."""

    kind: Name
    message: Text
    rule: Text = ""

    @classmethod
    def of(cls, error: Exception) -> "Refusal":
        if isinstance(error, Denied):
            rule, reason = ruling(error.decision)
            return cls("denied", reason, rule)
        kind = next((name for name, each in _KINDS.items() if isinstance(error, each)), "failed")
        return cls("value" if isinstance(error, TypeError) else kind, fitted(str(error)))

    def error(self) -> Exception:
        if self.kind == "denied":
            return Denied(Decision.deny(printable(self.rule), printable(self.message)))
        return _KINDS.get(self.kind, SandboxError)(printable(self.message))


class Remarks(Struct, frozen=True, omit_defaults=True):
    refusal: Refusal | None = None
    limit: Name | None = None
    truncated: bool = False
    denials: Annotated[tuple[Ruling, ...], Meta(max_length=MOST_DECISIONS)] = ()
    flags: Annotated[tuple[Ruling, ...], Meta(max_length=MOST_DECISIONS)] = ()
    errno: Name | None = None
    """By its name, since each system has its own numbers."""


def fitted(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()[:LONGEST_TEXT]


def ruling(decision: Decision) -> Ruling:
    return fitted(decision.rule), fitted(decision.reason)
