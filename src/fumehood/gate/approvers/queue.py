"""Requests that wait in the state folder, for an answer from another process.

A request is `approvals/ID.json`, on which its asker holds a lock: when the asker dies, so does the request.
An answer is `ID.answer`, which names the digest of the request as the answerer read it. The asker takes it
only if that is the digest of what it wrote. Every change is made under a lock on the folder.
"""

import fcntl
import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import msgspec

from fumehood.audit.trail import account
from fumehood.audit.writer import open_log
from fumehood.errors import FumehoodError
from fumehood.gate.asking import Approval, Request, Silence, is_someone_else
from fumehood.gate.orders import Caller, open_board
from fumehood.state import make_private, state_path

GLANCE = 0.05


class Unanswerable(FumehoodError):
    """Why an answer does not count."""


class Ticket(msgspec.Struct, frozen=True):
    """A request as plain data. `text` is what a person is shown."""

    v: Literal[1]
    id: str
    action: str
    arguments: dict[str, Any]
    rule: str
    reason: str
    user: str
    session: str
    task: str | None
    tier: int | None
    second_person: bool
    expires: float
    text: str

    @classmethod
    def of(cls, request: Request) -> "Ticket":
        fields = {name: getattr(request, name) for name in cls.__struct_fields__[1:-1]}
        fields["arguments"] = json.loads(json.dumps(request.arguments, default=repr), parse_constant=str)
        return cls(v=1, text=str(request), **fields)

    def encoded(self) -> bytes:
        return json.dumps(msgspec.structs.asdict(self)).encode()  # msgspec refuses a lone surrogate.

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.encoded()).hexdigest()

    def report(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self) | {"digest": self.digest}


class _Answer(msgspec.Struct, frozen=True):
    v: Literal[1]
    digest: str
    granted: bool
    by: str


class Queue:
    def __init__(self) -> None:
        self._folder, self._board = Path(state_path(), "approvals"), open_board()

    @contextmanager
    def holding(self, ticket: Ticket) -> Iterator[None]:
        """The request waits for as long as this lasts."""
        with self._locked():
            self._sweep()
            fd = _create(self._path(ticket.id), ticket.encoded())
            fcntl.flock(fd, fcntl.LOCK_EX)
        try:
            yield
        finally:
            try:
                with self._locked():
                    self._remove(ticket.id)
            finally:
                os.close(fd)

    def collect(self, ticket: Ticket) -> Approval | None:
        """For the asker."""
        path = self._path(ticket.id, "answer")
        if not path.exists() and self._path(ticket.id).exists():
            return None
        with self._locked():
            if not path.exists():
                raise Silence(self._lapse(ticket) or "Its request was removed from the queue")
            answer = msgspec.json.decode(path.read_bytes(), type=_Answer)
        if answer.digest != ticket.digest:
            raise Silence("The answer was to a request that differs from this one")
        return Approval(answer.granted, answer.by)

    def waiting(self) -> list[Ticket]:
        """The most urgent comes first."""
        if not self._folder.is_dir():
            return []
        with self._locked():
            return sorted(self._sweep(), key=lambda ticket: ticket.expires)

    def find(self, id: str) -> Ticket:
        with self._locked():
            return self._open(id)

    def answer(self, shown: Ticket, granted: bool, by: str) -> None:
        """Returns only if this is the first answer to exactly that request, and is on record."""
        with self._locked():
            if self._open(shown.id).digest != shown.digest:
                raise Unanswerable(f"request {shown.id} has changed since it was shown")
            if granted and shown.second_person and not is_someone_else(by, shown.user):
                raise Unanswerable(
                    f"approvals.second_person: request {shown.id} is {shown.user}'s own, "
                    "so someone else must approve it, and give their name with --by"
                )
            answer = msgspec.json.encode(_Answer(1, shown.digest, granted, by))
            _record(shown, granted, by)
            os.close(_create(self._path(shown.id, "answer"), answer))

    def _sweep(self) -> list[Ticket]:
        tickets = []
        for path in self._folder.glob("*.json"):
            with suppress(Unanswerable):
                tickets.append(self._open(path.stem))
        return tickets

    def _open(self, id: str) -> Ticket:
        """One that can still be answered. One that never can is removed."""
        if not re.fullmatch(r"[0-9a-f]{1,64}", id) or not self._path(id).exists():
            raise Unanswerable(f"no request {id!r:.80} waits: it may be answered, withdrawn or expired")
        if not _is_held(self._path(id)):
            self._remove(id)
            raise Unanswerable(f"the process that made request {id} has ended")
        if self._path(id, "answer").exists():
            raise Unanswerable(f"request {id} has been answered already")
        try:
            ticket = msgspec.convert(json.loads(self._path(id).read_bytes()), Ticket)
        except (ValueError, msgspec.MsgspecError) as error:
            raise Unanswerable(f"request {id} is damaged, or is from another version: {error}") from None
        if ticket.id != id:
            raise Unanswerable(f"request {id} is damaged: it holds another id")
        if lapse := self._lapse(ticket):
            self._remove(id)
            raise Unanswerable(f"request {id} is over. {lapse}")
        return ticket

    def _lapse(self, ticket: Ticket) -> str | None:
        if stop := self._board.current().stopping(Caller(ticket.user, (ticket.session,))):
            return f"While it waited, {stop.reason}"
        return "Nobody answered within approvals.timeout" if time.time() >= ticket.expires else None

    def _remove(self, id: str) -> None:
        for kind in ("answer", "json"):
            self._path(id, kind).unlink(missing_ok=True)

    def _path(self, id: str, kind: str = "json") -> Path:
        return self._folder / f"{id}.{kind}"

    @contextmanager
    def _locked(self) -> Iterator[None]:
        for folder in (self._folder.parent, self._folder):
            make_private(str(folder))
        fd = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(fd, fcntl.LOCK_UN)  # A fork made meanwhile would keep it held.
            os.close(fd)


class QueueApprover:
    """Leaves each request in the state folder, for `fumehood approvals` to answer."""

    def __init__(self) -> None:
        self._queue = Queue()

    def __call__(self, request: Request) -> Approval:
        with self._queue.holding(ticket := Ticket.of(request)):
            while not request.over.wait(GLANCE):
                if answer := self._queue.collect(ticket):
                    return answer
        return Approval(False)


def _create(path: Path, content: bytes) -> int:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(fd, "wb", closefd=False) as file:
            file.write(content)
    except OSError:
        os.close(fd)
        path.unlink()
        raise
    return fd


def _is_held(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _record(ticket: Ticket, granted: bool, by: str) -> None:
    """`user` is the account that answered, whatever name it gave."""
    open_log().append(
        {
            "event": "decision",
            "user": account(),
            "pid": os.getpid(),
            "session": ticket.session,
            "action": "approval.answer",
            "what": {"request": ticket.id, "digest": ticket.digest, "by": by},
            "effect": "allow" if granted else "deny",
            "rule": ticket.rule,
        }
    )
