"""Plain data as one text, so that it is scanned once and each value keeps its key as context."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import Any

from fumehood.scan.finding import Finding

_LEAST_TELLING = 10**6
"""A smaller number is nobody's card, id or phone."""


class Parts(list[Any]):
    """Separate texts, each of which starts on a line of its own."""


class Document:
    def __init__(self, data: object) -> None:
        self.data = data
        self._pieces: list[str] = []
        self._starts: list[int] = []
        self._length = 0
        _mapped(data, self._add, "")
        self.text = "".join(self._pieces)

    def redacted(self, findings: Iterable[Finding]) -> Any:
        """The data in its own shape. A number that is redacted becomes text."""
        from fumehood.scan.redaction import redact

        within: dict[int, list[Finding]] = {}
        for finding in findings:
            at = max(bisect_right(self._starts, finding.start) - 1, 0)
            while at < len(self._starts) and (start := self._starts[at]) < finding.end:
                span = max(finding.start - start, 0), min(finding.end - start, len(self._pieces[2 * at]))
                if span[0] < span[1]:
                    within.setdefault(at, []).append(finding._replace(start=span[0], end=span[1]))
                at += 1
        places = iter(range(len(self._starts)))

        def replace(text: str, _: str) -> str:
            return redact(text, within[at]) if (at := next(places)) in within else text

        return _mapped(self.data, replace, "") if within else self.data

    def spans(self, keys: Iterable[str]) -> list[range]:
        """Where the values of these keys lie, in the text of a table."""
        assert isinstance(self.data, dict)
        spans, at = [], 0
        for key, value in self.data.items():
            start, at = at, at + len(Document({key: value}).text)
            spans += [range(start, at)] * (key in keys)
        return spans

    def _add(self, text: str, ending: str) -> str:
        self._starts.append(self._length)
        self._pieces += text, ending
        self._length += len(text) + len(ending)
        return text


def _mapped(data: Any, change: Callable[[str, str], str], ending: str) -> Any:
    """A list reads as a command line, and a table as `key: value` lines."""
    if isinstance(data, str):
        return change(data, ending)
    if isinstance(data, bytes | bytearray):
        text = change(data.decode(errors="surrogateescape"), ending)
        return type(data)(text.encode(errors="surrogateescape"))
    if type(data) is int and _LEAST_TELLING <= abs(data) < 10**30:
        return data if (text := change(str(data), ending)) == str(data) else text
    if isinstance(data, dict):
        return _table(data, change)
    if isinstance(data, Parts):
        return Parts(_mapped(part, change, "\n") for part in data)
    if type(data) in (list, tuple, set, frozenset):
        endings = [*" " * (len(data) - 1), ending or "\n"]
        return type(data)(_mapped(item, change, end) for item, end in zip(data, endings, strict=False))
    return data


def _table(data: dict[Any, Any], change: Callable[[str, str], str]) -> dict[Any, Any]:
    """Keys that become the same marker are numbered, so that no entry is lost."""
    table: dict[Any, Any] = {}
    for key, value in data.items():
        is_said = isinstance(value, str | bytes | bytearray | list | tuple) and value
        new = _mapped(
            key, change, ": " if is_said or (type(value) is int and value >= _LEAST_TELLING) else "\n"
        )
        table[f"{new} {len(table)}" if new in table else new] = _mapped(value, change, "\n")
    return table
