"""Scan text that comes in chunks.

Text is let out in whole lines. A finding that reaches the end of what has come may go on, so its lines wait.
The end of what was let out is scanned again with what follows, as its context.
"""

from collections.abc import Callable, Iterable

from fumehood.scan.finding import Finding, checked
from fumehood.scan.redaction import redact, sensitive
from fumehood.scan.unfinished import Unfinished

Scanner = Callable[[str], Iterable[Finding]]
Piece = tuple[str, list[Finding]]

HOLD_BACK = 1 << 17
_CONTEXT = 256
_EAGER_TRIES = 128  # After that many in vain, wait for an eighth more text, which keeps the time linear.


class Stream:
    """Redacts as `redact` does, however the text is split. It holds back at most 131,072 characters."""

    def __init__(self, scanner: Scanner | None = None) -> None:
        if scanner is not None and not callable(scanner):
            raise TypeError(f"a scanner is a function from text to findings, not {type(scanner).__name__}")
        self._pieces = Pieces(scanner or sensitive, HOLD_BACK)

    def feed(self, chunk: str) -> str:
        """The redacted text that is settled by now, which may be none."""
        text, findings = self._pieces.feed(checked(chunk))
        return redact(text, findings) if findings else text

    def flush(self) -> str:
        """End the stream, and return the rest. The next `feed` begins another."""
        return redact(*self._pieces.flush())


class Pieces:
    """Cuts a stream between findings. Each piece comes with its own, at offsets in that piece."""

    def __init__(self, scanner: Scanner, limit: int) -> None:
        self._scanner, self._limit = scanner, limit
        self._context = ""
        self._held: list[str] = []
        self._size = self._tries = self._due = 0

    def feed(self, chunk: str) -> Piece:
        if chunk:
            self._held.append(chunk)
            self._size += len(chunk)
        if self._size <= self._limit and ("\n" not in chunk or self._size < self._due):
            return "", []
        text = "".join(self._held)
        lines = text.rfind("\n") + 1
        findings = self._scan(text[:lines], Unfinished) if lines else []
        cut = _line_before(text, findings, lines)
        if len(text) - cut > self._limit:
            findings = self._scan(text, Unfinished)
            cut = _forced_cut(findings, len(text) - self._limit // 2)
        self._tries = 0 if cut else self._tries + 1
        self._due = len(text) * 9 // 8 if self._tries > _EAGER_TRIES else 0
        self._held, self._size = [text[cut:]], len(text) - cut
        self._context = (self._context + text[max(0, cut - _CONTEXT) : cut])[-_CONTEXT:]
        return text[:cut], [finding for finding in findings if finding.start < cut]

    def flush(self, last: str = "") -> Piece:
        text = "".join([*self._held, last])
        findings = self._scan(text, str)
        self._context, self._held = "", []
        self._size = self._tries = self._due = 0
        return text, findings

    def _scan(self, text: str, kind: type[str]) -> list[Finding]:
        shift = len(self._context)
        found = sorted(self._scanner(kind(self._context + text)), key=lambda finding: finding.start)
        if not shift:
            return found
        return [f._replace(start=max(0, f.start - shift), end=f.end - shift) for f in found if f.end > shift]


def _line_before(text: str, findings: list[Finding], cut: int) -> int:
    """The last start of a line, up to `cut`, that no finding reaches from before it."""
    for finding in sorted(findings, key=lambda finding: -finding.end):
        if finding.start < cut <= finding.end:
            cut = text.rfind("\n", 0, finding.start) + 1
    return cut


def _forced_cut(findings: list[Finding], cut: int) -> int:
    for finding in findings:
        if finding.start < cut < finding.end:
            cut = finding.end
    return cut
