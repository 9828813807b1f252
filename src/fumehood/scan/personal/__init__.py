"""Personal data. Where two kinds claim the same characters, the earlier in `_RISKS` wins."""

import os
from collections.abc import Iterable, Iterator

from fumehood.scan.colours import Uncoloured, is_coloured
from fumehood.scan.finding import Finding, Severity, checked
from fumehood.scan.personal import addresses, codes, internet, numbers
from fumehood.scan.personal.view import Hit, View

_RISKS: dict[str, Severity] = {
    "email": "medium",
    "iban": "high",
    "national_id": "critical",
    "card": "critical",
    "ip": "low",
    "phone": "medium",
    "address": "medium",
    "name": "low",
}
_RANKS = {kind: rank for rank, kind in enumerate(_RISKS)}


def pii(
    text: str, *, kinds: Iterable[str] | None = None, names: bool | str | os.PathLike[str] = False
) -> list[Finding]:
    """The personal data in `text`, in order and without overlaps. A severity is its kind's risk level.

    `kinds` chooses among email, phone, card, iban, national_id, ip, address and name.
    `names` needs the `presidio` extra: True for `en_core_web_sm`, or a spaCy model's name or folder.
    Listing the kind `name` implies True.
    """
    view, wanted = View(checked(text)), _wanted(kinds, bool(names))
    hits = [*_across_colours(text, wanted), *_hits(view, wanted)]
    if "name" in wanted:
        from fumehood.scan.personal.people import people

        hits += people(text, "en_core_web_sm" if names is True or not names else os.fspath(names))
    findings, line, at = [], 1, 0
    for kind, start, end, confidence, rule in _apart(hits, text):
        if kind in wanted:
            line, at = line + text.count("\n", at, start), start
            findings.append(Finding(kind, start, end, line, _RISKS[kind], confidence, rule))
    return findings


def _wanted(kinds: Iterable[str] | None, names: bool) -> set[str]:
    if kinds is None:
        return {kind for kind in _RISKS if names or kind != "name"}
    wanted = {kinds} if isinstance(kinds, str) else set(kinds)
    if unknown := sorted(map(repr, wanted - _RISKS.keys())):
        raise ValueError(f"{unknown[0]} is no kind of personal data; choose from {', '.join(_RISKS)}")
    return wanted


def _hits(view: View, wanted: set[str]) -> Iterator[Hit]:
    """Finders of other kinds run too, so that an IBAN's digits are no card when only cards are wanted."""
    yield from internet.emails(view)
    yield from internet.ips(view)
    yield from codes.ibans(view)
    yield from codes.lettered_ids(view)
    yield from numbers.numbers(view)
    if "address" in wanted:
        yield from addresses.addresses(view)


def _across_colours(text: str, wanted: set[str]) -> Iterator[Hit]:
    if is_coloured(text):
        plain = Uncoloured(text)
        for kind, start, end, confidence, rule in _hits(View(plain.text), wanted):
            yield Hit(kind, *plain.span(start, end), confidence, rule)


def _apart(hits: list[Hit], text: str) -> list[Hit]:
    """In order. An address or a name that runs into something else keeps what comes before that."""
    taken, kept = bytearray(len(text)), []
    for hit in sorted(hits, key=lambda hit: _RANKS[hit.kind]):
        clash = taken.find(1, hit.start, hit.end)
        if clash > hit.start and hit.kind in ("address", "name"):
            hit = hit._replace(end=hit.start + max(1, len(text[hit.start : clash].rstrip(" ,\r\n"))))
        elif clash >= 0:
            continue
        taken[hit.start : hit.end] = b"\1" * (hit.end - hit.start)
        kept.append(hit)
    return sorted(kept, key=lambda hit: hit.start)
