"""A snapshot on the host: four lines, of which the second is the sandbox's and is never looked into.

fumehood snapshot 2
the body
its labels, which format 1 lacks. They come last, as one may be gained during the save
the SHA-256 of all before this line's break, in hexadecimal
"""

import errno
import hashlib
import os
import re
from collections.abc import Iterator
from typing import IO

from fumehood import wire
from fumehood.errors import Unsupported

FORMAT = 2
_TITLE = re.compile(rb"fumehood snapshot ([1-9][0-9]{0,8})\n")
_LONGEST_LABELS = 256
_TRAILER = 1 + 64 + 1
_DAMAGED = "The snapshot is damaged or cut short"


class Draft:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._sum = file, hashlib.sha256()
        self.write(b"fumehood snapshot %d\n" % FORMAT)

    def write(self, data: bytes) -> None:
        self._sum.update(data)
        self._file.write(data)

    def finish(self, labels: frozenset[str]) -> None:
        self.write(f"\n{' '.join(sorted(labels))}".encode())
        self._file.write(f"\n{self._sum.hexdigest()}\n".encode())
        self._file.flush()
        os.fsync(self._file.fileno())  # Or a crash could leave neither this nor the old one.


def checked_body(file: IO[bytes], path: str) -> tuple[Iterator[bytes], frozenset[str]]:
    """Read it all and check it. Returns what reads the body again, a piece at a time, and the labels."""
    if not (title := _TITLE.match(os.pread(file.fileno(), 64, 0))):
        raise OSError(errno.EINVAL, "Not a fumehood snapshot")
    if (version := int(title[1])) > FORMAT:
        raise Unsupported(
            f"{path} is a snapshot of format {version}, and this fumehood reads up to {FORMAT}; upgrade it"
        )
    start, end = title.end(), os.fstat(file.fileno()).st_size - _TRAILER
    total, labels = hashlib.sha256(title[0]), b""
    if version > 1 and end > start:
        tail = os.pread(file.fileno(), size := min(end - start, _LONGEST_LABELS), end - size)
        labels = b"\n" + tail.rpartition(b"\n")[2]
    for piece in _pieces(file, start, end - len(labels)):
        total.update(piece)
    total.update(labels)
    if end < start or os.pread(file.fileno(), _TRAILER, end) != f"\n{total.hexdigest()}\n".encode():
        raise OSError(errno.EINVAL, _DAMAGED)
    return _pieces(file, start, end - len(labels)), frozenset(labels.decode("latin-1").split())


def _pieces(file: IO[bytes], at: int, end: int) -> Iterator[bytes]:
    while at < end:
        piece = os.pread(file.fileno(), min(end - at, wire.WINDOW), at)
        if not piece or b"\n" in piece:
            raise OSError(errno.EINVAL, _DAMAGED)
        yield piece
        at += len(piece)
