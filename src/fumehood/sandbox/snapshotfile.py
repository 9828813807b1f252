"""A snapshot on the host: three lines, of which the middle one is the sandbox's and is never looked into.

fumehood snapshot 1
the body
the SHA-256 of the first line and the body, in hexadecimal
"""

import errno
import hashlib
import os
import re
from collections.abc import Iterator
from typing import IO

from fumehood import wire
from fumehood.errors import Unsupported

FORMAT = 1
_TITLE = re.compile(rb"fumehood snapshot ([1-9][0-9]{0,8})\n")
_TRAILER = 1 + 64 + 1
_DAMAGED = "The snapshot is damaged or cut short"


class Draft:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._sum = file, hashlib.sha256()
        self.write(b"fumehood snapshot %d\n" % FORMAT)

    def write(self, data: bytes) -> None:
        self._sum.update(data)
        self._file.write(data)

    def finish(self) -> None:
        self._file.write(f"\n{self._sum.hexdigest()}\n".encode())
        self._file.flush()
        os.fsync(self._file.fileno())  # Or a crash could leave neither this nor the old one.


def checked_body(file: IO[bytes], path: str) -> Iterator[bytes]:
    """Read it all and check it. What is returned then reads the body again, a piece at a time."""
    if not (title := _TITLE.match(os.pread(file.fileno(), 64, 0))):
        raise OSError(errno.EINVAL, "Not a fumehood snapshot")
    if (version := int(title[1])) > FORMAT:
        raise Unsupported(
            f"{path} is a snapshot of format {version}, and this fumehood reads up to {FORMAT}; upgrade it"
        )
    start, end = title.end(), os.fstat(file.fileno()).st_size - _TRAILER
    total = hashlib.sha256(title[0])
    for piece in _pieces(file, start, end):
        total.update(piece)
    if end < start or os.pread(file.fileno(), _TRAILER, end) != f"\n{total.hexdigest()}\n".encode():
        raise OSError(errno.EINVAL, _DAMAGED)
    return _pieces(file, start, end)


def _pieces(file: IO[bytes], at: int, end: int) -> Iterator[bytes]:
    while at < end:
        piece = os.pread(file.fileno(), min(end - at, wire.WINDOW), at)
        if not piece or b"\n" in piece:
            raise OSError(errno.EINVAL, _DAMAGED)
        yield piece
        at += len(piece)
