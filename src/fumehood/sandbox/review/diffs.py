"""One change as lines for people. Names and contents are the workload's, so every line is escaped."""

import difflib
import os
import stat
from collections.abc import Iterator

from fumehood.escape import printable
from fumehood.sandbox.review import trees
from fumehood.sandbox.review.entries import Entry

LARGEST = 1 << 20
_MOST_PAIRS = 25_000_000  # Of lines. Past this, matching them could take minutes.
_CONTEXT = 3


def lines(entry: Entry, conflict: str | None, upper: int, host: int) -> Iterator[str]:
    yield printable(f"=== {entry.kind}: {entry.path}")
    for label, why in (("protected", entry.protected), ("conflict", conflict)):
        if why:
            yield printable(f"{label}: {why}")
    if entry.old != entry.new and {entry.old, entry.new} != {0, stat.S_IFREG | 0o644}:
        yield "mode: " + " -> ".join(stat.filemode(mode) for mode in (entry.old, entry.new) if mode)
    if entry.is_folder:
        return
    old, new = _text(host, entry.path), _text(upper, entry.path) if entry.new else []
    if isinstance(old, str) or isinstance(new, str):
        sides = ((old, entry.old), (new, entry.new))
        yield "not shown: " + " -> ".join(s if isinstance(s, str) else "text" for s, mode in sides if mode)
        old = [] if isinstance(old, str) else old
        if isinstance(new, str):
            return
    for line in _hunks(old, new):
        yield "\t".join(map(printable, line.removesuffix("\n").split("\t")))
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"


def _text(top: int, path: str) -> list[str] | str:
    """Its lines, or what it is if it has none to show."""
    try:
        with trees.beside(top, path, {}) as (folder, name):
            if not (found := trees.look(folder, name)) or stat.S_ISDIR(found.st_mode):
                return []
            if stat.S_ISLNK(found.st_mode):
                return [f"a link to {os.readlink(name, dir_fd=folder)}\n"]
            if found.st_size > LARGEST:
                return f"large, {found.st_size:,} bytes"
            with trees.reading(folder, name) as fd:
                data = os.read(fd, LARGEST)
    except trees.Lost:
        return []
    except OSError:
        return "unreadable"
    if b"\0" in data:
        return f"binary, {len(data):,} bytes"
    *whole, rest = data.decode(errors="backslashreplace").split("\n")
    return [line + "\n" for line in whole] + [rest] * bool(rest)


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    skip = max(_in_common(old, new) - _CONTEXT, 0)
    old, new = old[skip:], new[skip:]
    tail = max(_in_common(old[::-1], new[::-1]) - 2 * _CONTEXT, 0)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    groups = (
        difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)
        if len(old) * len(new) <= _MOST_PAIRS
        else [[("replace", 0, len(old), 0, len(new))]]
    )
    for group in groups:
        (_, a, _, c, _), (_, _, b, _, d) = group[0], group[-1]
        yield f"@@ -{skip + a + (b > a)},{b - a} +{skip + c + (d > c)},{d - c} @@\n"
        for tag, a, b, c, d in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[a:b])
            yield from ("+" + line for line in new[c:d] if tag != "equal")


def _in_common(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))
