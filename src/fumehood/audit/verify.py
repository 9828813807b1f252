"""Walk the chain once and name what is wrong with it.

Every line is authentic or not on its own, so the authentic ones are the landmarks, and the rest is read
from their numbers:

- Numbers that are skipped were *edited* if damaged lines stand in their place, *reordered* if they turn up
  later, and otherwise *removed*.
- A damaged line in the place of no record, or a second copy of a record, was *inserted*.
- Torn lines are accepted only directly before the recovery record that holds their hash, or at the very end.

No lock is taken. Writers only ever add to the end, and a line that is still being written looks torn. The
walk stops after `MAX_PROBLEMS`, so memory stays flat however much is damaged.
"""

import functools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from fumehood.audit import chain, keyfile, segments
from fumehood.audit.chain import Key, Link
from fumehood.audit.checkpoint import Checkpoint
from fumehood.errors import AuditError

MAX_PROBLEMS = 100
_MAX_TORN_LINES = 1000


@dataclass(frozen=True)
class Finding:
    """Something about the records `seq` to `last`, seen at a line of a file."""

    kind: str
    seq: int | None
    last: int | None
    file: str | None
    line: int | None
    detail: str


@dataclass
class Report:
    records: int = 0  # The authentic ones.
    problems: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    complete: bool = True  # False if the walk stopped at MAX_PROBLEMS.


def verify(
    state: str,
    start: int = 1,
    checkpoints: Iterable[Checkpoint] = (),
    progress: Callable[[float], None] = lambda share: None,
) -> Report:
    """Check the log. Records before `start` may be missing from its beginning."""
    has_key = os.path.exists(keyfile.key_path(state))  # Before the listing: writers make the key second.
    paths = segments.list_segments(segments.log_folder(state))
    if not (has_key or paths or checkpoints):
        raise AuditError(f"there is no audit log in {state}, so nothing was verified")
    walk = _Walk(state, start, checkpoints)
    if has_key and not paths:
        walk.problem("removed", None, "the log is gone, though its key is still there")
    done, total = 0, sum(map(os.path.getsize, paths))
    for path in paths:
        walk.enter(path)
        for number, line in enumerate(segments.lines(path), 1):
            walk.step(line, number)
            if walk.overwhelmed():
                return walk.finish(complete=False)
            done += len(line)
            if number % 4096 == 0:
                progress(done / max(done, total))
    return walk.finish(complete=True)


class _Walk:
    def __init__(self, state: str, start: int, checkpoints: Iterable[Checkpoint]) -> None:
        self._state = state
        self._start = start
        self._awaited: dict[int, set[bytes]] = {}
        for checkpoint in checkpoints:
            self._awaited.setdefault(checkpoint.seq, set()).add(checkpoint.mac)
        self._newest_checkpoint = max(self._awaited, default=0)
        self._report = Report()
        self._file: str | None = None
        self._line: int | None = None
        self._tip = chain.ORIGIN  # The highest authentic record so far.
        self._damaged: list[Finding] = []  # The lines since the last authentic one.
        self._torn: list[tuple[Finding, bytes]] = []  # The unbroken run of torn lines just passed.

    @functools.cached_property
    def _key(self) -> Key:
        return keyfile.read_key(self._state)

    def enter(self, path: str) -> None:
        self._file, self._line = path, None

    def step(self, line: bytes, number: int) -> None:
        self._line = number
        link = chain.parse(line)
        if link and self._key.made(line, link):
            self._record(link, line)
            return
        chain.refuse_newer(line, f"{self._file}, line {number},")
        here = self._finding("edited", chain.claimed_seq(line), "it does not match its MAC")
        if chain.is_torn(line) and len(self._torn) < _MAX_TORN_LINES:
            self._torn.append((here, line))
        else:
            self._disown_torn()
            self._damaged.append(here)

    def overwhelmed(self) -> bool:
        return len(self._report.problems) + len(self._damaged) >= MAX_PROBLEMS

    def finish(self, complete: bool) -> Report:
        report = self._report
        report.complete = complete
        if self._torn:
            detail = "the last line is unfinished: a write is under way, or was cut short"
            self._note_torn(detail)
        end = self._tip.seq
        if self._file and self._line is None:  # An empty segment's name says how far the log had come.
            end = max(end, segments.first_seq(self._file) - 1)
            self._account_for(end + 1)
        for damaged in self._damaged:
            replaces_record = damaged.seq is not None and damaged.seq > end
            report.problems.append(damaged if replaces_record else _inserted(damaged))
        self._file = self._line = None
        if complete and self._newest_checkpoint in self._awaited:  # Older ones may have been pruned.
            self._miss_checkpoint(self._newest_checkpoint, end)
        return report

    def problem(self, kind: str, seq: int | None, detail: str, last: int | None = None) -> None:
        self._report.problems.append(self._finding(kind, seq, detail, last))

    def _finding(self, kind: str, seq: int | None, detail: str, last: int | None = None) -> Finding:
        return Finding(kind, seq, last or seq, self._file, self._line, detail)

    def _record(self, link: Link, line: bytes) -> None:
        if self._torn or chain.is_recovery(line):
            self._recover(link, line)
        if self._damaged or link.seq > self._tip.seq + 1:
            self._account_for(link.seq)
        if link.seq <= self._tip.seq:
            self._place_late(link.seq)
        else:
            if link.seq == self._tip.seq + 1 and link.prev != self._tip.mac:
                self.problem("replaced", link.seq, "it or the record before it comes from another history")
            self._tip = link
        if self._awaited:
            self._compare(link.seq, link.mac)
            if not self._report.records:  # After pruning, `prev` is all that is left of the record before.
                self._compare(link.seq - 1, link.prev)
        self._report.records += 1

    def _recover(self, link: Link, line: bytes) -> None:
        torn = b"".join(text for _, text in self._torn)
        if not chain.is_recovery(line):
            self._disown_torn()
        elif chain.fields_of(line) == chain.recovery_fields(torn):
            detail = f"a write was cut short here, and record {link.seq} vouches for what it left"
            self._note_torn(detail)
        else:
            self.problem("edited", link.seq, "the torn line that it vouches for was changed or removed")
        self._torn.clear()

    def _note_torn(self, detail: str) -> None:
        first, _ = self._torn[0]
        self._report.notes.append(Finding("torn", None, None, first.file, first.line, detail))

    def _disown_torn(self) -> None:
        self._damaged += [finding for finding, _ in self._torn]
        self._torn.clear()

    def _account_for(self, seq: int) -> None:
        """Explain the damaged lines and the skipped numbers that come before record `seq`."""
        due = self._tip.seq + 1
        damaged, self._damaged = self._damaged, []
        claims = [found.seq for found in damaged]
        if self._tip is chain.ORIGIN:
            due = min(self._start, seq, *filter(None, claims))
        for index, found in enumerate(damaged):
            if found.seq is not None and due <= found.seq < seq:
                self._lose(due, found.seq - 1, found)
                due = found.seq
            elif due >= seq or due in claims[index + 1 :]:
                self._report.problems.append(_inserted(found))
                continue
            self._report.problems.append(replace(found, seq=due, last=due))
            due += 1
        self._lose(due, seq - 1, self._finding("", None, ""))

    def _lose(self, first: int, last: int, before: Finding) -> None:
        if first > last:
            return
        if self._tip is chain.ORIGIN and not self._report.problems:
            detail = f"the start of the log is missing; if it was pruned on purpose, use --from {last + 1}"
        elif before.file and segments.first_seq(before.file) == last + 1:
            detail = "a segment before this one, or the end of one, is missing"
        else:
            detail = "missing before this line"
        self._report.problems.append(Finding("removed", first, last, before.file, before.line, detail))

    def _place_late(self, seq: int) -> None:
        """A record with a number that the walk has passed either fills a gap or is a copy."""
        problems = self._report.problems
        for index, gap in enumerate(problems):
            if gap.kind == "removed" and gap.seq and gap.last and gap.seq <= seq <= gap.last:
                rest = [(gap.seq, seq - 1), (seq + 1, gap.last)]
                problems[index : index + 1] = [replace(gap, seq=a, last=b) for a, b in rest if a <= b]
                late = self._finding("reordered", seq, f"found after record {self._tip.seq}")
                break
        else:
            late = self._finding("inserted", seq, f"out of place, or a copy, after record {self._tip.seq}")
        for index, run in enumerate(problems):
            if (run.kind, run.detail, run.last) == (late.kind, late.detail, seq - 1):
                problems[index] = replace(run, last=seq)
                return
        problems.append(late)

    def _compare(self, seq: int, mac: bytes) -> None:
        if self._awaited.pop(seq, {mac}) != {mac}:
            detail = "it is not the checkpoint's: the log was cut and grew again, or this is another log"
            self.problem("replaced", seq, detail)

    def _miss_checkpoint(self, seq: int, end: int) -> None:
        if seq > end:
            self.problem("cut", end + 1, f"the log ends before the checkpoint at record {seq}", last=seq)
        elif not self._report.problems:
            self.problem("removed", seq, "the checkpoint lies in the pruned start; use a newer one")


def _inserted(damaged: Finding) -> Finding:
    return replace(damaged, kind="inserted", seq=None, last=None, detail="no writer with the key made it")
