"""Send what one sink has not had, in order, and move its place in the log after each delivery.

No event is passed over because a sink is down or refuses everything. It takes proof that the event is to
blame: it failed `STRIKES` times, the sink accepted a stand-in for it, and then refused it once more.
"""

import os
import socket
import time
from collections.abc import Iterator
from functools import lru_cache

from fumehood.audit import segments
from fumehood.audit.reader import Place, Record, decode
from fumehood.audit.sinks import events
from fumehood.audit.sinks.events import Event
from fumehood.audit.sinks.store import Progress, Sink, unlock
from fumehood.audit.sinks.syslog import Syslog
from fumehood.audit.sinks.transport import Failure, Transport
from fumehood.audit.sinks.web import Otlp, Webhook
from fumehood.audit.writer import Log
from fumehood.errors import AuditError

STRIKES = 3
_ATTEMPT_SECONDS = 10.0
_TURN_POLL_SECONDS = 0.02


def backlog(sink: Sink) -> Iterator[Event]:
    return filter(None, (_event_for(sink, record) for record, _ in sink.unread(sink.progress().place)))


def deliver(sink: Sink, deadline: float) -> None:
    """Until nothing is left, or the deadline is past. Raises `Failure`, having noted it."""
    while (turn := sink.lock("turn")) is None:
        if time.monotonic() >= deadline:
            return
        time.sleep(_TURN_POLL_SECONDS)
    try:
        _Delivery(sink, deadline).run()
    finally:
        unlock(turn)


class _Delivery:
    def __init__(self, sink: Sink, deadline: float) -> None:
        self._sink, self._deadline = sink, deadline
        self._progress = sink.progress()

    def run(self) -> None:
        try:
            transport = _transport(self._sink)
            while time.monotonic() < self._deadline and self._step(transport):
                self._sink.save(self._progress)
        except AuditError as error:
            self._note(error)
            raise Failure(str(error)) from None
        except Failure as failure:
            self._note(failure)
            raise

    def _note(self, error: Exception) -> None:
        self._progress.failures += 1
        self._progress.error = str(error)
        self._progress.error_time = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self._sink.save(self._progress)

    def _step(self, transport: Transport) -> bool:
        """One batch. After a failure that is one event, so that the blame is clear."""
        progress = self._progress
        batch, missing, place, seq = _read(self._sink, progress, 1 if progress.failures else transport.batch)
        if place == progress.place:
            return False
        if batch:
            self._send(transport, batch)
        for first, last in missing:
            self._record_gap(first, last, "they were removed from the log, or damaged, before they were read")
        progress.place, progress.seq, progress.failures = place, seq, 0
        return True

    def _send(self, transport: Transport, batch: list[Event]) -> None:
        first, last = batch[0].record["seq"], batch[-1].record["seq"]
        tell = any(event.kind != "gap" for event in batch)  # Or each refusal would breed the next.
        try:
            dropped = self._insist(transport, batch)
        except _Poison as poison:
            self._record_gap(first, last, f"the sink takes other events, but for this one {poison}", tell)
            return
        self._progress.delivered += len(batch) - dropped
        if dropped:
            self._record_gap(first, last, f"the collector dropped {dropped} of {len(batch)} events", tell)

    def _insist(self, transport: Transport, batch: list[Event]) -> int:
        try:
            return transport.send(batch, self._timeout())
        except Failure as failure:
            if failure.pause is not None or self._progress.failures + 1 < STRIKES or self._is_hurried():
                raise
        transport.send([batch[0].stand_in()], self._timeout())
        try:
            return transport.send(batch, self._timeout())  # The sink may just have come back.
        except Failure as failure:
            if failure.pause is not None or self._is_hurried():
                raise
            raise _Poison(failure) from None

    def _timeout(self) -> float:
        return min(_ATTEMPT_SECONDS, max(self._deadline - time.monotonic(), 0.1))

    def _is_hurried(self) -> bool:
        """An attempt that our own deadline cut short says nothing about the event."""
        return time.monotonic() >= self._deadline

    def _record_gap(self, first: int, last: int, reason: str, tell: bool = True) -> None:
        gap = {"event": "gap", "sink": self._sink.id, "first": first, "last": last, "reason": reason}
        Log(self._sink.state).append(gap | {"sinks": [self._sink.id] * tell}, wake=False)
        self._progress.gaps += 1


class _Poison(Exception):
    """The sink will never take this event."""


def _read(
    sink: Sink, progress: Progress, count: int
) -> tuple[list[Event], list[tuple[int, int]], Place, int | None]:
    """The next events, the spans of records that are missing among them, and where they end."""
    batch, missing, place, seq = [], [], progress.place, progress.seq
    for record, place in sink.unread(progress.place):  # noqa: B007
        if seq is not None and record["seq"] > seq + 1:
            missing.append((seq + 1, record["seq"] - 1))
        seq = record["seq"]
        if event := _event_for(sink, record):
            batch.append(event)
            if len(batch) == count:
                break
    return batch, missing, place, seq


def _event_for(sink: Sink, record: Record) -> Event | None:
    if not (kind := events.kind_of(record)):
        return None
    owner = (
        _creation(sink.state, str(record.get("sandbox"))) if events.goes_by_its_sandbox(record) else record
    )
    if owner is None or sink.id in owner.get("sinks", ()) or events.is_for_all(kind):
        return Event.of(record, kind, socket.gethostname())
    return None


@lru_cache(maxsize=256)
def _creation(state: str, sandbox: str) -> Record | None:
    """The decision that made it, unless that has been pruned."""
    for line in segments.history(segments.list_segments(segments.log_folder(state))):
        record = decode(line) if b'"sandbox.create"' in line and sandbox.encode() in line else None
        if record and (record.get("action"), record.get("sandbox")) == ("sandbox.create", sandbox):
            return record
    return None


def _transport(sink: Sink) -> Transport:
    address = sink.address()
    secret = os.environ.get(address.secret) if address.secret else None
    if address.secret and not secret:
        raise AuditError(f"${address.secret} is not set")
    if address.kind == "syslog":
        return Syslog(address.url)
    return (Webhook if address.kind == "webhook" else Otlp)(address.url, secret)
