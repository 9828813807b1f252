"""Append records, from any number of threads and processes.

An append is four system calls: lock the newest segment, `stat` it, write, unlock. The writer remembers the
file's size after its own last record. While the size is still that, so is the end of the chain; any other
size means that someone else wrote, or that a write was cut short, and the end is read from the file. So an
exception at any point, KeyboardInterrupt included, leaves nothing to undo.

The writer whose record fills a segment creates the next one before it unlocks. Every other writer therefore
sees a changed size first, and looks for a successor.
"""

import contextlib
import errno
import functools
import os
import threading
import time
import weakref
from collections.abc import Iterator
from fcntl import LOCK_EX, LOCK_UN, flock

from fumehood.audit import chain, keyfile, segments
from fumehood.audit.tail import find_tail
from fumehood.errors import AuditError
from fumehood.state import make_private, state_path

SEGMENT_BYTES = 16 * 1024 * 1024

_End = tuple[int, int, bytes]  # The file's size, and the last seq and MAC: one value, to change at once.

# These can concern a sink whatever the policy in hand, if there is one.
_SHARED_ACTIONS = (
    "stop",
    "resume",
    "grant.issue",
    "grant.revoke",
    "grant.expire",
    "files.quarantine",
    "files.changed",
)

_ELSEWHERE = "set FUMEHOOD_HOME to a writable folder of your own"
_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: f"Free some space on that disk, or {_ELSEWHERE}.",
    errno.EDQUOT: f"Free some of your disk quota, or {_ELSEWHERE}.",
    errno.EFBIG: "Raise this process's file size limit (ulimit -f).",
    errno.EMFILE: "Close some files, or raise this process's limit on them (ulimit -n).",
}


class Log:
    """The writer of the log in one state folder. It touches no file before the first `append`."""

    def __init__(self, state: str | os.PathLike[str], segment_bytes: int = SEGMENT_BYTES) -> None:
        self.state = os.path.abspath(state)
        self._segment_bytes = segment_bytes
        self._reset()
        _logs.add(self)

    def _reset(self) -> None:
        self._mutex = threading.RLock()
        self._busy = False
        self._segment: _Segment | None = None

    def append(self, record: dict[str, object], wake: bool = True) -> int:
        """Write one record and return its `seq`, or raise `AuditError`. Its sinks are then woken."""
        seq = self._append(record)
        if wake and ("sinks" in record or record.get("action") in _SHARED_ACTIONS):
            self._wake(record)
        if (segment := self._segment) and segment.recovered:
            segment.recovered = False
            self._wake({"event": "recovery"})
        return seq

    def _wake(self, record: dict[str, object]) -> None:
        if "sinks" in record or os.path.isdir(f"{self.state}/sinks"):
            from fumehood.audit.sinks.waking import notice

            notice(self.state, record)

    def _append(self, record: dict[str, object]) -> int:
        try:
            fields = chain.encode_fields(record)
        except (TypeError, ValueError, RecursionError) as error:
            raise AuditError(f"cannot put this record in the audit log: {error}") from error
        with self._mutex:
            if self._busy:  # Waiting would deadlock, and writing would fork the chain.
                raise AuditError("a signal handler or finalizer cannot audit in the middle of another record")
            try:
                self._busy = True
                while True:
                    self._segment = self._segment or _Segment(self.state)
                    if seq := self._segment.append(fields, self._segment_bytes):
                        return seq
                    self._segment = None
            except AuditError:
                self._segment = None  # Start afresh next time, to pick up a restored key.
                raise
            except OSError as error:
                self._segment = None
                remedy = _REMEDIES.get(error.errno, f"Check its owner and permissions, or {_ELSEWHERE}.")
                raise AuditError(f"cannot write the audit log in {self.state}: {error}. {remedy}") from error
            finally:
                self._busy = False


class _Segment:
    """The newest file of the log, open for as long as this object lives."""

    def __init__(self, state: str) -> None:
        self._state = state
        self._folder = segments.log_folder(state)
        make_private(state)
        make_private(self._folder)
        paths = segments.list_segments(self._folder) or [segments.segment_path(self._folder, 1)]
        self._path = paths[-1]
        self._descriptor = _open(self._path)  # Before the key, so that a key with no log means a removal.
        self._close = weakref.finalize(self, os.close, self._descriptor)
        self._close.atexit = False  # Sandboxes that close at exit still have records to write.
        _segments.add(self)
        opened = os.fstat(self._descriptor)
        self._inode = opened.st_ino
        if not opened.st_size and segments.first_seq(self._path) == 1:
            keyfile.create_key(state)
        self._key = keyfile.read_key(state)
        self._end: _End = (-1, 0, b"")
        self.recovered = False

    def append(self, fields: bytes, limit: int) -> int | None:
        """The record's `seq`, or None if this file is no longer the newest and nothing was written."""
        try:
            flock(self._descriptor, LOCK_EX)
            return self._append_locked(fields, limit)
        finally:
            flock(self._descriptor, LOCK_UN)

    def _append_locked(self, fields: bytes, limit: int) -> int | None:
        try:
            found = os.stat(self._path)  # By name, to notice a file that was moved or replaced as well.
        except FileNotFoundError:
            return None
        if found.st_ino != self._inode:
            return None
        if found.st_size != self._end[0] and not self._catch_up(found.st_size):
            return None
        size, seq, _ = end = self._write(self._end, fields)
        if size < limit:
            self._end = end
        elif successor := self._successor(seq):
            with contextlib.suppress(OSError):  # The record is written, and the next one tries again.
                os.close(_open(successor))
        return seq

    def _catch_up(self, size: int) -> bool:
        """Find the end of the chain and repair a torn line. False if the chain has left this file."""
        tail = find_tail(self._newest_first(size), self._key, self._path)
        if tail is None:
            raise keyfile.bad_key(self._state, "matches no record in the log")
        seq = max(tail.last.seq, segments.first_seq(self._path) - 1)  # Older segments may have been pruned.
        if (successor := self._successor(seq)) and os.path.exists(successor):
            return False
        _write_all(self._descriptor, tail.ending)
        end = (size + len(tail.ending), seq, tail.last.mac)
        self._end = self._write(end, chain.recovery_fields(tail.torn)) if tail.torn else end
        self.recovered |= bool(tail.torn)
        return True

    def _write(self, end: _End, fields: bytes) -> _End:
        size, seq, prev = end
        line, mac = self._key.seal(seq + 1, _now(), fields, prev)
        _write_all(self._descriptor, line)
        return size + len(line), seq + 1, mac

    def _newest_first(self, size: int) -> Iterator[bytes]:
        yield from segments.lines_backward(self._descriptor, size)
        yield from segments.history([p for p in segments.list_segments(self._folder) if p < self._path])

    def _successor(self, seq: int) -> str | None:
        path = segments.segment_path(self._folder, seq + 1)
        return path if path > self._path else None

    def close(self) -> None:
        self._descriptor = -1
        self._close()


def _open(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def _write_all(descriptor: int, data: bytes) -> None:
    while data:  # After a short write, the next one fails with the cause.
        data = data[os.write(descriptor, data) :]


def _now() -> bytes:
    seconds, micros = divmod(time.time_ns() // 1000, 1_000_000)
    return _second(seconds) % micros


@functools.lru_cache(maxsize=1)
def _second(seconds: int) -> bytes:
    return time.strftime("%Y-%m-%dT%H:%M:%S.%%06dZ", time.gmtime(seconds)).encode()


def open_log() -> Log:
    """This process's writer for the current state folder."""
    return _shared(state_path())


_shared = functools.lru_cache(maxsize=4)(Log)  # One that drops out closes its file with its last user.
_logs: weakref.WeakSet[Log] = weakref.WeakSet()
_segments: weakref.WeakSet[_Segment] = weakref.WeakSet()


def _after_fork() -> None:
    """A child shares its parent's `flock`: it would not wait for it, and would keep a dead parent's held."""
    for segment in list(_segments):
        segment.close()
    for log in _logs:
        log._reset()


os.register_at_fork(after_in_child=_after_fork)
