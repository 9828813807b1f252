"""The process that serves one sink. It ends when it has been idle, or has got nowhere, for a while."""

import random
import time

from fumehood.audit.sinks.delivery import backlog, deliver
from fumehood.audit.sinks.store import Sink, unlock
from fumehood.audit.sinks.transport import Failure

_IDLE_SECONDS = 2.0
_PATIENCE_SECONDS = 300.0
_POLL_SECONDS = 0.1
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 15.0


def main(state: str, id: str) -> None:
    """Whoever started it has passed the sender's lock as stdin."""
    sink, lock = Sink(state, id), 0
    while serve(sink):
        unlock(lock)
        if not any(backlog(sink)) or (again := sink.lock("sender")) is None:
            return
        lock = again


def serve(sink: Sink, patience: float = _PATIENCE_SECONDS) -> bool:
    """Whether it ended for want of work."""
    advanced, handled, pause = time.monotonic(), _handled(sink), _FIRST_PAUSE
    while sink.exists:
        failure = _attempt(sink, patience)
        if handled != (handled := _handled(sink)):
            advanced, pause = time.monotonic(), _FIRST_PAUSE
        waited = time.monotonic() - advanced
        if waited >= patience:
            break
        if failure:
            _sleep(sink, min(max(failure.pause or 0, pause * random.uniform(0.75, 1)), patience - waited))
            pause = min(pause * 2, _LONGEST_PAUSE)
        elif waited >= _IDLE_SECONDS:
            return True
        else:
            time.sleep(_POLL_SECONDS)
    return False


def _attempt(sink: Sink, patience: float) -> Failure | None:
    try:
        deliver(sink, time.monotonic() + patience)
    except Failure as failure:
        return failure
    return None


def _handled(sink: Sink) -> int:
    progress = sink.progress()
    return progress.delivered + progress.gaps


def _sleep(sink: Sink, seconds: float) -> None:
    """Cut short if the sink is forgotten, or a flush finds it well again."""
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0 and sink.progress().failures:
        time.sleep(min(left, 0.25))
