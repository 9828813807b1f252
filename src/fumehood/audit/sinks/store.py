"""What the state folder keeps of each sink, in `sinks/<id>/`: where it is, and how far it has come.

The address is kept so that `fumehood stop` can reach it with no policy. A secret's value never is.
"""

import fcntl
import os
import re
from collections.abc import Iterator
from hashlib import blake2b
from typing import Literal

import msgspec

from fumehood.audit import chain, segments
from fumehood.audit.reader import Cursor, Place, Record
from fumehood.errors import AuditError
from fumehood.state import make_private


class Address(msgspec.Struct, frozen=True):
    kind: Literal["syslog", "webhook", "otlp"]
    url: str
    secret: str | None = None
    """The name of a variable."""

    @property
    def id(self) -> str:
        return f"{self.kind}-{blake2b(ascii((self.url, self.secret)).encode(), digest_size=6).hexdigest()}"


class Progress(msgspec.Struct):
    place: Place = Place()
    seq: int | None = None
    """Of the last record before the place."""
    delivered: int = 0
    gaps: int = 0
    failures: int = 0
    """In a row."""
    error: str | None = None
    error_time: str | None = None


class Sink:
    def __init__(self, state: str, id: str) -> None:
        self.state, self.id = state, id
        self.folder = os.path.join(state, "sinks", id)

    @property
    def exists(self) -> bool:
        return os.path.isdir(self.folder)

    def address(self) -> Address:
        try:
            with open(f"{self.folder}/address.json", "rb") as file:
                return msgspec.json.decode(file.read(), type=Address)
        except (FileNotFoundError, ValueError, msgspec.MsgspecError):
            remedy = f"`fumehood audit forget {self.id}` removes it"
            raise AuditError(f"the address in {self.folder} is missing or damaged; {remedy}") from None

    def progress(self) -> Progress:
        """If a power cut has spoilt it, sending all again is the way that loses nothing."""
        try:
            with open(f"{self.folder}/progress.json", "rb") as file:
                return msgspec.json.decode(file.read(), type=Progress)
        except (FileNotFoundError, ValueError, msgspec.MsgspecError):
            return Progress()

    def save(self, progress: Progress) -> None:
        _write(f"{self.folder}/progress.new", progress)
        os.replace(f"{self.folder}/progress.new", f"{self.folder}/progress.json")

    def unread(self, place: Place) -> Iterator[tuple[Record, Place]]:
        """A damaged line shows as a jump in the records' numbers."""
        cursor = Cursor(segments.log_folder(self.state), lambda path, number: None)
        cursor.place = place
        return ((record, cursor.place) for record in cursor.read())

    def lock(self, name: Literal["sender", "turn"]) -> int | None:
        """A descriptor that holds the lock, unless someone else does."""
        descriptor = os.open(f"{self.folder}/{name}.lock", os.O_RDONLY | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            if isinstance(error, BlockingIOError):
                return None
            raise
        return descriptor

    def forget(self) -> None:
        import shutil

        os.rename(self.folder, gone := f"{self.folder}.{os.urandom(8).hex()}")
        shutil.rmtree(gone)


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)  # A fork made meanwhile would keep it held.
    os.close(descriptor)


def known(state: str) -> list[Sink]:
    try:
        names = os.listdir(os.path.join(state, "sinks"))
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [Sink(state, name) for name in sorted(names) if re.fullmatch("[a-z]+-[0-9a-f]{12}", name)]


def enrol(state: str, address: Address) -> Sink:
    """A new sink starts at the log's end. Of several processes that try at once, the first to rename wins."""
    if (sink := Sink(state, address.id)).exists:
        return sink
    make_private(state)
    make_private(os.path.dirname(sink.folder))
    os.mkdir(draft := f"{sink.folder}.{os.urandom(8).hex()}", 0o700)
    try:
        _write(f"{draft}/address.json", address)
        _write(f"{draft}/progress.json", _at_the_end(state))
        os.rename(draft, sink.folder)
    except OSError:
        import shutil

        shutil.rmtree(draft, ignore_errors=True)
        if not sink.exists:
            raise
    return sink


def _at_the_end(state: str) -> Progress:
    if not (paths := segments.list_segments(segments.log_folder(state))):
        return Progress(seq=0)
    name = os.path.basename(paths[-1])
    with open(paths[-1], "rb", buffering=0) as file:
        offset = os.fstat(file.fileno()).st_size
        for line in segments.lines_backward(file.fileno(), offset):
            if line.endswith(b"\n") and (link := chain.parse(line)):
                return Progress(Place.after(name, offset, line), link.seq)
            offset -= len(line)
    return Progress(Place(name), segments.first_seq(name) - 1)


def _write(path: str, value: msgspec.Struct) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(msgspec.json.encode(value))
