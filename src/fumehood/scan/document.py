"""Plain data as one text, so that it is scanned once and each value keeps its key as context."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from fumehood.scan.finding import Finding

_LEAST_TELLING, _MOST_TELLING = 10**6, 10**30
"""Any other number is nobody's card, id or phone."""


class Parts(list[Any]):
    """Separate texts, each of which starts on a line of its own."""


class _Place(NamedTuple):
    before: str = ""
    after: str = ""
    is_key: bool = False
    argument: object = None
    """The key of the outermost table that it lies under."""


class Leaf(NamedTuple):
    start: int
    text: str
    place: _Place


class Document:
    def __init__(self, data: object) -> None:
        self.data, self._length = data, 0
        self.leaves: list[Leaf] = []
        _mapped(data, self._add, _Place())
        self.text = "".join(place.before + text + place.after for _, text, place in self.leaves)
        self._starts = [leaf.start for leaf in self.leaves]

    def argument_at(self, offset: int) -> object:
        return self.leaves[self._index(offset)].place.argument

    def redacted(self, findings: Iterable[Finding]) -> Any:
        """The data in its own shape. A key is kept unless a finding lies wholly in it."""
        from fumehood.scan.redaction import redact

        within: dict[int, list[Finding]] = {}
        for finding in findings:
            for at in range(self._index(finding.start), self._index(finding.end) + 1):
                start, text, place = self.leaves[at]
                first, last = max(finding.start - start, 0), min(finding.end - start, len(text))
                if first < last and (not place.is_key or last - first == finding.end - finding.start):
                    within.setdefault(at, []).append(finding._replace(start=first, end=last))
        places = iter(range(len(self.leaves)))

        def replace(text: str, _: _Place) -> str:
            return redact(text, within[at]) if (at := next(places)) in within else text

        return _mapped(self.data, replace, _Place()) if within else self.data

    def _index(self, offset: int) -> int:
        return max(bisect_right(self._starts, offset) - 1, 0)

    def _add(self, text: str, place: _Place) -> str:
        self.leaves.append(Leaf(self._length + len(place.before), text, place))
        self._length += len(place.before) + len(text) + len(place.after)
        return text


Change = Callable[[str, _Place], str]


def _mapped(data: Any, change: Change, place: _Place) -> Any:
    """A list reads as a command line, and a table as `"key": "value"` lines."""
    if isinstance(data, str):
        return change(data, place)
    if isinstance(data, bytes | bytearray):
        text = change(data.decode(errors="surrogateescape"), place)
        return type(data)(text.encode(errors="surrogateescape"))
    if _is_telling(data):
        return data if (text := change(digits := str(int(data)), place)) == digits else text
    if isinstance(data, dict):
        return _table(data, change, place.argument)
    if isinstance(data, Parts):
        return Parts(_mapped(part, change, _Place("", "\n")) for part in data)
    if type(data) in (list, tuple, set, frozenset):
        last, ending = len(data) - 1, place.after or "\n"
        places = (
            _Place(place.before * (not at), " " if at < last else ending, *place[2:])
            for at in range(last + 1)
        )
        return type(data)(_mapped(item, change, where) for item, where in zip(data, places, strict=True))
    return data


def _table(data: dict[Any, Any], change: Change, argument: object) -> dict[Any, Any]:
    """Keys that become the same marker are numbered, so that no entry is lost."""
    table: dict[Any, Any] = {}
    for key, value in data.items():
        under = key if argument is None else argument
        is_said = (isinstance(value, str | bytes | bytearray | list | tuple) and value) or _is_telling(value)
        new = _mapped(key, change, _Place('"', '": ' if is_said else '"\n', True, under))
        inner = _mapped(value, change, _Place('"', '"\n', False, under))
        table[f"{new} {len(table)}" if new in table else new] = inner
    return table


def _is_telling(data: Any) -> bool:
    return type(data) in (int, float) and _LEAST_TELLING <= abs(data) < _MOST_TELLING and data == int(data)
