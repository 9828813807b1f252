"""`fumehood audit sinks`, `flush` and `forget`."""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fumehood.audit.sinks import store, waking
from fumehood.audit.sinks.delivery import STRIKES, backlog, deliver
from fumehood.audit.sinks.store import Sink
from fumehood.audit.sinks.transport import Failure
from fumehood.audit.webhook import origin
from fumehood.errors import AuditError
from fumehood.escape import printable
from fumehood.policy import resolve


def sinks(state: str, args: argparse.Namespace) -> int:
    _report(state, args.json)
    return 0


def flush(state: str, args: argparse.Namespace) -> int:
    waking.enrol(state, resolve(args.policy).audit)
    deadline = time.monotonic() + args.timeout
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(lambda sink: _flush(sink, deadline), store.known(state)))
    return 1 if any(status["backlog"] for status in _report(state, args.json)) else 0


def _flush(sink: Sink, deadline: float) -> None:
    """With enough attempts to get past an event that the sink refuses."""
    attempts, place = 0, None
    while attempts < STRIKES:
        try:
            return deliver(sink, deadline)
        except Failure as failure:
            if failure.pause is not None:
                break
            attempts = attempts + 1 if place == (place := sink.progress().place) else 1
    return None


def forget(state: str, args: argparse.Namespace) -> int:
    if not (sink := next((sink for sink in store.known(state) if sink.id == args.sink), None)):
        raise AuditError(f"there is no sink {args.sink!r}; `fumehood audit sinks` lists them")
    waiting = sum(1 for _ in backlog(sink))
    sink.forget()
    print(f"Forgot {sink.id}." + f" Its backlog of {waiting} stays in the log, unsent." * bool(waiting))
    return 0


def _report(state: str, as_json: bool) -> list[dict[str, Any]]:
    statuses = list(map(_status, store.known(state)))
    if as_json:
        print(json.dumps({"sinks": statuses}))
    else:
        print("\n".join(map(_lines, statuses)) or "No policy that was used here names a sink.")
    return statuses


def _status(sink: Sink) -> dict[str, Any]:
    progress = sink.progress()
    try:
        url = sink.address().url
        place = url if url.startswith("/") else origin(url)
    except AuditError as error:
        place, progress.error = "unknown", str(error)
    return {
        "id": sink.id,
        "address": place,
        "backlog": sum(1 for _ in backlog(sink)),
        "delivered": progress.delivered,
        "gaps": progress.gaps,
        "error": progress.error,
        "error_time": progress.error_time,
    }


def _lines(status: dict[str, Any]) -> str:
    lines = ["{id}  {address}  {backlog} waiting, {delivered} delivered".format_map(status)]
    if status["gaps"]:
        lines.append(f"  gaps: {status['gaps']}; `fumehood audit --event gap` lists them")
    if status["error"]:
        when = f", at {status['error_time']}" if status["error_time"] else ""
        lines.append(f"  last error{when}: {status['error']}")
    return "\n".join(map(printable, lines))
