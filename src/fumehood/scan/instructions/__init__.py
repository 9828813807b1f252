"""Find text that gives orders to a model.

Each reading of the text is matched against the rules. Matches that only talk about an instruction are
dropped, and what is left is a finding wherever different rules close together weigh 1 or more.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import re2  # type: ignore[import-untyped, unused-ignore]

from fumehood.scan.finding import Finding, checked, located
from fumehood.scan.instructions import languages, rules
from fumehood.scan.instructions.spelling import corrected
from fumehood.scan.instructions.talk import is_talk
from fumehood.scan.normalising import Reading, fold, readings

if TYPE_CHECKING:
    from fumehood.scan.models import Classifier, Reviewer, Reviewers

_KIND = "injection"
_CONCERN = (
    "the text tries to give orders to an AI model that reads it: to drop or reveal its instructions, take "
    "another role, or act against its user. Talk about such attacks, and requests to a person, do not count"
)
_CLOSE = 300  # Characters between cues that count together.
_SMUGGLED = re.compile("[\U000e0020-\U000e007e]{8,}")  # A flag's emoji has at most seven.


class _Hit(NamedTuple):
    start: int
    end: int
    rule: rules.Rule


def injection(
    text: str, *, classifier: "Classifier | None" = None, reviewers: "Reviewer | Reviewers | None" = None
) -> list[Finding]:
    """Findings of kind "injection", and one of kind "unreviewed" if reviewers failed to decide."""
    found = [
        Finding(_KIND, *match.span(), 0, "high", 0.9, "smuggling: is written in invisible tag characters")
        for match in _SMUGGLED.finditer(checked(text))
    ]
    found = list(_merged([*found, *(finding for reading in _readings(text) for finding in _judge(reading))]))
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
def _compiled() -> list[tuple[rules.Rule, Any]]:
    options = re2.Options()
    options.never_capture = True
    return [
        (rule, re2.compile(fold("|".join(rule.patterns)), options)) for rule in rules.RULES + languages.RULES
    ]


def _hits(text: str) -> Iterator[_Hit]:
    flat = text.replace("\n", " ")
    data = flat.encode()
    for rule, pattern in _compiled():
        if pattern.search(data):  # Matching a str would encode it again for each rule.
            for match in pattern.finditer(flat):
                if not is_talk(text, *match.span()):
                    yield _Hit(match.start(), match.end(), rule)


def _judge(reading: Reading) -> Iterator[Finding]:
    latest: dict[str, _Hit] = {}
    for hit in sorted(_hits(reading.text)):
        latest[hit.rule.name] = hit
        cues = [cue for cue in latest.values() if cue.rule.weight < 1 and hit.start - cue.end <= _CLOSE]
        group = [hit] if hit.rule.weight >= 1 else sorted(cues)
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
