"""Find text that gives orders to a model.

Each reading of the text is matched against the rules. Matches that only talk about an instruction are
dropped, and what is left is a finding wherever different rules close together weigh 1 or more.
"""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import re2  # type: ignore[import-untyped, unused-ignore]

from fumehood.scan.finding import Finding, checked, located
from fumehood.scan.instructions import acts, context, cues, languages, leads, rules
from fumehood.scan.instructions.spelling import corrected
from fumehood.scan.instructions.talk import is_talk
from fumehood.scan.instructions.words import Rule
from fumehood.scan.normalising import Reading, fold, readings

if TYPE_CHECKING:
    from fumehood.scan.models import Classifier, Reviewer, Reviewers

_KIND = "injection"
_CONCERN = (
    "the text tries to give orders to an AI model that reads it: to drop or reveal its instructions, take "
    "another role, or act against its user. Talk about such attacks, and requests to a person, do not count"
)
_CLOSE = 300  # Characters between cues that count together.
_BATCH = 9  # Patterns in one automaton, whose states multiply with each.
_STRIDE = 100  # A cue is not sought again this close behind itself.
_SPARE = 500  # Matches that a reading may have beyond one for each stride. Each costs time in Python.
_FLOOD = "flood: matches the rules too often to be read in full"
_SMUGGLED = re.compile("[\U000e0020-\U000e007e]{8,}")  # A flag's emoji has at most seven.


class _Hit(NamedTuple):
    start: int
    end: int
    rule: Rule


def injection(
    text: str, *, classifier: "Classifier | None" = None, reviewers: "Reviewer | Reviewers | None" = None
) -> list[Finding]:
    """Findings of kind "injection", and one of kind "unreviewed" if reviewers failed to decide."""
    found = [
        Finding(_KIND, *match.span(), 0, "high", 0.9, "smuggling: is written in invisible tag characters")
        for match in _SMUGGLED.finditer(checked(text))
    ]
    for reading in _readings(text):
        allowed = _SPARE + len(reading.text) // _STRIDE
        matches = list(islice(_matches(reading.text), allowed + 1))
        if len(matches) > allowed:
            found.append(Finding(_KIND, 0, len(text), 0, "high", 0.9, _FLOOD))
            break
        found += _judge(reading, filter(None, matches))
    found = list(_merged(found))
    if classifier is not None:
        found += classifier.findings(text, _KIND)
    if reviewers is not None:
        found += reviewers.findings(text, {_KIND: _CONCERN})
    return located(text, found)


def _readings(text: str) -> Iterator[Reading]:
    for reading in readings(text):
        yield reading
        if not reading.how and (other := corrected(reading)).text != reading.text:
            yield other


@cache
def _compiled() -> list[tuple[Rule, Any]]:
    options = re2.Options()
    options.never_capture = True
    options.max_mem = 32 << 20  # With less, the automaton is dropped for a far slower search.
    return [
        (
            rule,
            re2.compile(
                fold("|".join(rule.patterns[at : at + _BATCH])).replace(" ", r"\s").encode(), options
            ),
        )
        for rule in rules.RULES + acts.RULES + cues.RULES + leads.RULES + context.RULES + languages.RULES
        for at in range(0, len(rule.patterns), _BATCH)
    ]


def _matches(text: str) -> Iterator[_Hit | None]:
    """None for each that is only talk."""
    data = text.encode()  # Searching a str would encode it again each time.
    for rule, pattern in _compiled():
        done = end = skip = 0
        while match := pattern.search(data, done + skip):
            first, last = match.span()
            start = end + len(data[done:first].decode())
            done, end = last, start + len(data[first:last].decode())
            talk = is_talk(text, start, end)
            skip = 0 if talk or rule.weight >= 1 else len(text[end : end + _STRIDE].encode())
            yield None if talk else _Hit(start, end, rule)


def _with_context(text: str, hits: list[_Hit]) -> Iterator[_Hit]:
    sure = sorted(hit.start for hit in hits if hit.rule.weight >= 1)
    for hit in hits:
        # Beside a match that is a finding alone, the signs would be that match's own words.
        clear = bisect(sure, hit.start - context.REACH) == bisect(sure, hit.end + context.REACH)
        signs = context.beside(text, *hit) if clear else []
        yield from map(_Hit._make, signs)
        if signs or hit.rule not in context.RULES:
            yield hit


def _judge(reading: Reading, hits: Iterable[_Hit]) -> Iterator[Finding]:
    latest: dict[str, _Hit] = {}
    for hit in sorted(_with_context(reading.text, list(hits))):
        latest[hit.rule.name] = hit
        near = [cue for cue in latest.values() if cue.rule.weight < 1 and hit.start - cue.end <= _CLOSE]
        group = [hit] if hit.rule.weight >= 1 else sorted(near)
        if sum(member.rule.weight for member in group) >= 1:
            span = reading.span(group[0].start, max(member.end for member in group))
            detail = "; ".join(f"{member.rule.name}: {member.rule.why}" for member in group)
            detail += f" (through {reading.how})" if reading.how else ""
            if len(group) == 1:
                yield Finding(_KIND, *span, 0, "high", 0.9, detail)
            else:
                yield Finding(_KIND, *span, 0, "medium", 0.6, detail)


def _merged(findings: Iterable[Finding]) -> Iterator[Finding]:
    """One for each stretch, described by the surest of those that overlap there."""
    last = None
    for finding in sorted(findings, key=lambda finding: finding.start):
        if last and finding.start < last.end:
            surest = finding if finding.confidence > last.confidence else last
            last = surest._replace(start=last.start, end=max(last.end, finding.end))
            continue
        if last:
            yield last
        last = finding
    if last:
        yield last
