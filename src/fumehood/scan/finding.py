"""What every scanner returns."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high", "critical")


class Finding(NamedTuple):
    """`text[start:end]` is what was found, on the 1-based `line`. It quotes only a module's name."""

    kind: str
    start: int
    end: int
    line: int
    severity: Severity
    confidence: float = 1.0
    """A rank from 0 to 1, and no probability."""
    detail: str = ""
    """Which rule found it, or why it matters."""


def located(text: str, findings: Iterable[Finding]) -> list[Finding]:
    """In order, and each with its line. A scanner may leave that as 0 until now."""
    placed, line, at = [], 1, 0
    for finding in sorted(findings, key=lambda finding: (finding.start, -finding.end, finding.kind)):
        line, at = line + text.count("\n", at, finding.start), finding.start
        placed.append(finding._replace(line=line))
    return placed


def checked(text: object) -> str:
    if not isinstance(text, str):
        hint = "; decode it first" * isinstance(text, bytes | bytearray)
        raise TypeError(f"a scanner takes a str, not {type(text).__name__}{hint}")
    return text
