"""Replace findings with markers that name their kind."""

import re
from collections.abc import Iterable

from fumehood.scan.colours import COLOUR
from fumehood.scan.credentials import secrets
from fumehood.scan.finding import Finding, checked
from fumehood.scan.json_edits import Edit, keeping_json
from fumehood.scan.personal import pii
from fumehood.scan.unfinished import Unfinished

_MARKER = re.compile(r"\[REDACTED:[\w.-]{1,64}\]", re.ASCII)
_NOT_IN_A_KIND = re.compile(r"[^\w.-]", re.ASCII)
_ROUNDS = 4
_AWAITS_A_POST_OFFICE = re.compile(r"(?:Box \d{1,5}|US(?:S|NS|NV|CGC) \w+),? ?\r?\n\Z")
_ROOM_FOR_A_TOWN = re.compile(r"[., \r]{0,4}\n(?:[^\n]{1,60}\n){0,2}")


def redact(text: str, findings: Iterable[Finding] | None = None) -> str:
    """By default, secrets and personal data. A line that was JSON still is."""
    checked(text)
    if not (edits := _merged(text, sensitive(text) if findings is None else findings)):
        return text
    pieces, done = [], 0
    for start, end, marker in keeping_json(text, edits):
        pieces += [text[done:start], marker, *COLOUR.findall(text, start, end)]  # Or a colour would run on.
        done = end
    return "".join([*pieces, text[done:]])


def sensitive(text: str) -> list[Finding]:
    """Secrets and personal data, with what would show only once its neighbour had become a marker."""
    found: list[Finding] = []
    hidden = [match.span() for match in _MARKER.finditer(text)]  # Or `card` in one would be a context.
    for _ in range(_ROUNDS):
        text = _masked(text, hidden)
        found += (new := [*secrets(text), *pii(text)])
        if not any(_is_glued(text, each.start, each.end) for each in new):
            break
        hidden = [(start, end) for start, end, _ in _merged(text, new)]
    if not isinstance(text, Unfinished):
        return found
    if opening := _AWAITS_A_POST_OFFICE.search(text, max(0, len(text) - 64)):
        found.append(Finding("address", *opening.span(), 0, "medium"))
    return [_kept_open(text, each) for each in found]


def _kept_open(text: str, finding: Finding) -> Finding:
    """An address that ends a line may go on in the next ones."""
    may_go_on = finding.kind == "address" and _ROOM_FOR_A_TOWN.fullmatch(text, finding.end)
    return finding._replace(end=len(text)) if may_go_on else finding


def _is_glued(text: str, start: int, end: int) -> bool:
    before, after = text[max(0, start - 1) : start], text[end : end + 1]
    return (before.isalnum() and before.isascii()) or (after.isalnum() and after.isascii())


def _masked(text: str, spans: list[tuple[int, int]]) -> str:
    if not spans:
        return text
    pieces, done = [], 0
    for start, end in spans:
        pieces += [text[done:start], "*" * (end - start)]
        done = end
    return type(text)("".join([*pieces, text[done:]]))  # A stream's text stays `Unfinished`.


def _merged(text: str, findings: Iterable[Finding]) -> list[Edit]:
    """Findings that overlap become one, of the first one's kind."""
    edits: list[Edit] = []
    markers: dict[str, str] = {}
    for finding in sorted(findings, key=lambda finding: (finding.start, -finding.end, -finding.confidence)):
        kind, start, end = finding.kind, finding.start, finding.end
        if not 0 <= start <= end <= len(text):
            raise ValueError(f"a finding at {start}:{end} is not from this text of {len(text)} characters")
        if edits and start < edits[-1][1]:
            edits[-1] = edits[-1][0], max(end, edits[-1][1]), edits[-1][2]
        elif start < end:
            if kind not in markers:
                markers[kind] = f"[REDACTED:{_NOT_IN_A_KIND.sub('_', kind)[:64]}]"
            edits.append((start, end, markers[kind]))
    return edits
