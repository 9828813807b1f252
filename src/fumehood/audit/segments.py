"""The log's files. Each is named after the first record in it, and only the last one grows."""

import os
import re
from collections.abc import Iterator

_NAME = re.compile(r"[0-9]{16}\.jsonl")


def log_folder(state: str) -> str:
    return os.path.join(state, "audit")


def segment_path(folder: str, seq: int) -> str:
    return f"{folder}/{seq:016d}.jsonl"


def first_seq(path: str) -> int:
    return int(os.path.basename(path).removesuffix(".jsonl"))


def list_segments(folder: str) -> list[str]:
    """The paths, oldest first."""
    try:
        # A listing made during rotations can show a new file and miss the one before it. A second cannot.
        newest = max(filter(_NAME.fullmatch, os.listdir(folder)), default="")
        names = filter(_NAME.fullmatch, os.listdir(folder))
    except FileNotFoundError:
        return []
    return [f"{folder}/{name}" for name in sorted(names) if name <= newest]


def lines(path: str, offset: int = 0) -> Iterator[bytes]:
    """A segment's lines, with their newlines. One without is the last, even if a writer then completes it."""
    with open(path, "rb") as file:
        file.seek(offset)
        for line in file:
            yield line
            if not line.endswith(b"\n"):
                return


def lines_backward(descriptor: int, size: int) -> Iterator[bytes]:
    """The lines in a file's first `size` bytes, last first, with their newlines."""
    held, end = b"", 0
    while size or end:
        start = held.rfind(b"\n", 0, max(end - 1, 0)) + 1
        if start or not size:
            yield held[start:end]
            end = start
        else:
            step = min(size, max(end, 2048))
            size -= step
            held = os.pread(descriptor, step, size) + held[:end]
            end = len(held)


def history(paths: list[str]) -> Iterator[bytes]:
    """The lines of these segments, newest first."""
    for path in reversed(paths):
        with open(path, "rb", buffering=0) as file:
            yield from lines_backward(file.fileno(), os.fstat(file.fileno()).st_size)
