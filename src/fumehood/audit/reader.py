"""Read records in order, as they were stored. Whether they are authentic is the verifier's business.

A `Cursor` hands out only finished lines, and remembers where it stopped, so that following the log is just
reading again. It lists the folder before it reads a segment: if a newer one existed by then, this one was
already complete, and moving on loses nothing.
"""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from fumehood.audit import chain, segments

Record = dict[str, Any]

_MAX_OPEN_DECISIONS = 100_000


class Place(NamedTuple):
    """Where a cursor stopped. The end of the line before it tells this log from one that took its place."""

    segment: str = ""
    offset: int = 0
    ending: bytes = b""

    @classmethod
    def after(cls, path: str, offset: int, line: bytes) -> "Place":
        return cls(os.path.basename(path), offset, line[-48:])


class Cursor:
    """A place in the log. `skipped` hears of each line that is neither a record nor torn."""

    def __init__(self, folder: str, skipped: Callable[[str, int], None], start: str = "") -> None:
        self._folder = folder
        self._skipped = skipped
        self._enter(start)

    def _enter(self, path: str) -> None:
        self._path, self._offset, self._number, self._line = path, 0, 0, b""

    @property
    def place(self) -> Place:
        return Place.after(self._path, self._offset, self._line)

    @place.setter
    def place(self, place: Place) -> None:
        self._enter(place.segment and f"{self._folder}/{place.segment}")
        self._offset, self._line = place.offset, place.ending

    @property
    def line(self) -> bytes:
        """That of the record just handed out."""
        return self._line

    def read(self) -> Iterator[Record]:
        """The records that were not yet handed out."""
        paths = segments.list_segments(self._folder)
        if self._path and not self._still_there():  # Pruned, or moved aside for a new log.
            self._enter(self._path if any(path > self._path for path in paths) else "")
        for path in paths:
            if path > self._path:
                self._enter(path)
            if path == self._path:
                yield from self._read_on()

    def _still_there(self) -> bool:
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset - len(self._line))
                return file.read(len(self._line)) == self._line
        except FileNotFoundError:
            return False

    def _read_on(self) -> Iterator[Record]:
        for line in segments.lines(self._path, self._offset):
            if not line.endswith(b"\n"):
                return
            self._offset, self._number, self._line = self._offset + len(line), self._number + 1, line
            if record := decode(line):
                yield record
            elif not chain.is_torn(line):
                chain.refuse_newer(line, f"{self._path}, line {self._number},")
                self._skipped(self._path, self._number)


def decode(line: bytes) -> Record | None:
    if not chain.parse(line):
        return None
    for loads in (msgspec.json.decode, json.loads):  # The second is slower, but takes lone surrogates.
        try:
            record: Record = loads(line)
        except (ValueError, RecursionError, msgspec.DecodeError):
            continue
        return record if isinstance(record.get("time"), str) and isinstance(record["seq"], int) else None
    return None


@dataclass
class Selection:
    """Which records to show. An outcome goes by its decision's user, tool and effect."""

    sandbox: str | None = None  # A prefix.
    user: str | None = None
    action: str | None = None  # A name, or a family such as `files`.
    effect: str | None = None
    since: str | None = None  # Times are in the log's own format, which sorts as text.
    until: str | None = None
    session: str | None = None  # A prefix.
    task: str | None = None
    tool: str | None = None
    event: str | None = None
    _open: dict[int, None] = field(default_factory=dict, init=False)

    @property
    def needs_history(self) -> bool:
        return (self.user, self.effect, self.tool) != (None, None, None)

    def admits(self, record: Record) -> bool:
        """Call this on every record, in order."""
        return (
            (not self.needs_history or self._by_decision(record))
            and (self.sandbox is None or str(record.get("sandbox", "")).startswith(self.sandbox))
            and (self.session is None or str(record.get("session", "")).startswith(self.session))
            and self.task in (None, record.get("task"))
            and self.event in (None, record.get("event"))
            and (self.action is None or f"{record.get('action')}.".startswith(f"{self.action}."))
            and (self.since is None or record["time"] >= self.since)
            and (self.until is None or record["time"] <= self.until)
        )

    def _by_decision(self, record: Record) -> bool:
        if isinstance(decision := record.get("of"), int):
            found = decision in self._open
            self._open.pop(decision, None)
            return found
        if self.user not in (None, record.get("user")) or self.effect not in (None, record.get("effect")):
            return False
        what = record.get("what")
        if self.tool not in (None, what.get("tool") if isinstance(what, dict) else None):
            return False
        if len(self._open) >= 2 * _MAX_OPEN_DECISIONS:  # Denials and crashes leave decisions with no outcome.
            self._open = dict.fromkeys(list(self._open)[_MAX_OPEN_DECISIONS:])
        self._open[record["seq"]] = None
        return True


def start_of_last(folder: str, selection: Selection, count: int) -> str:
    """The newest segment from which a cursor still meets the last `count` selected records."""
    if not selection.needs_history:
        for path in reversed(segments.list_segments(folder)):
            for line in segments.history([path]):
                if line.endswith(b"\n") and (record := decode(line)) and selection.admits(record):
                    count -= 1
                if count <= 0:
                    return path
    return ""
