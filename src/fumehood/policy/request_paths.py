"""The canonical form of a request's path, and which patterns match it.

`canonical` settles what has one meaning: dot segments, doubled slashes, backslashes and needless escapes.
Its result is both judged and sent. The rest must reach the server as it is, and servers disagree about it:
some take `%2f` for a slash, some drop `;parameters`, some decode twice, some trim dots and spaces from a
segment's end. So a path is read in each of those ways. A grant must match every reading, a denial any one,
and a dot segment in any reading is refused.

Paths are held as Latin-1 text, one character to a byte.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from fumehood.policy.overlap import fits

_STAR = "\u2217"  # A pattern's wildcard. It is outside Latin-1, so no path can decode to it.
_ESCAPE = re.compile(r"%(?=[0-9A-Fa-f]{2})")
_NEEDLESS = re.compile(r"%(?=2[de]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5f|7e)", re.IGNORECASE)
_BROKEN = re.compile(r"%(?![0-9A-Fa-f]{2})")
# NUL ends a C string, and the bytes C0 and C1 only ever start an overlong spelling of ASCII.
_TREACHEROUS = re.compile("[\0\xc0\xc1]")
_DOTS = re.compile(r"/\.\.?[\x00-\x20]*(/|$)")
_TRAILING = re.compile(r"(?<![. ])[. ]++(?![^/])")


class Path(NamedTuple):
    target: bytes
    """What is sent: the canonical path, and the query unchanged."""
    readings: tuple[str, ...] = ()
    """Each path that a server could take it for."""
    spellings: frozenset[str] = frozenset()
    """The readings in lower case, with and without a slash at the end."""


def canonical(target: bytes) -> Path:
    """Raises `ValueError` for a request target that has no canonical form."""
    path, mark, query = target.decode("latin-1").partition("?")
    if not path.startswith("/"):
        raise ValueError("it does not start with a slash")
    if _BROKEN.search(path):
        raise ValueError("it holds a % that starts no escape")
    segments = _decoded(path, _NEEDLESS).replace("\\", "/").split("/")
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment not in ("", "."):
            kept.append(segment)
    path = "/" + "/".join([*kept, ""] if segments[-1] in ("", ".", "..") else kept)
    for reading in dict.fromkeys(readings := _readings(path)):
        if _DOTS.search(reading):
            raise ValueError("a server could find a dot segment in it")
        if _TREACHEROUS.search(reading):
            raise ValueError("it holds an encoded NUL or an overlong character")
    readings = _with_trimmed(readings)
    spellings = frozenset(reading.lower().rstrip("/") + end for reading in set(readings) for end in ("", "/"))
    return Path((path + mark + query).encode("latin-1"), readings, spellings)


def surely(patterns: Iterable[str], path: Path) -> bool:
    """For a grant: whether one of the patterns matches however the path is read."""
    pairings = (zip(_read(pattern, trim=True), path.readings, strict=True) for pattern in patterns)
    return any(all(fits(*pair, _STAR) for pair in set(pairs)) for pairs in pairings)


def possibly(patterns: Iterable[str], path: Path) -> bool:
    """For a denial: whether any spelling matches. Patterns are not trimmed, or `/*.` would deny all."""
    forms = {form.lower() for pattern in patterns for form in _read(pattern, trim=False)}
    return any(fits(form, spelling, _STAR) for form in forms for spelling in path.spellings)


@lru_cache(maxsize=1024)
def _read(pattern: str, trim: bool) -> tuple[str, ...]:
    readings = _readings(pattern.encode().decode("latin-1").replace("*", _STAR))
    return _with_trimmed(readings) if trim else readings


def _readings(path: str) -> tuple[str, ...]:
    literal = _decoded(re.sub("%2[fF]", "%252f", path))
    once = _decoded(path)
    twice = _decoded(once).partition("?")[0].partition("#")[0]
    loose = (once, _bare(once), _decoded(_bare(path)), twice, _bare(twice))
    return (literal, *map(_single_slashes, loose))


def _with_trimmed(readings: tuple[str, ...]) -> tuple[str, ...]:
    trimmed = {reading: _single_slashes(_TRAILING.sub("", reading)) for reading in set(readings)}
    return (*readings, *(trimmed[reading] for reading in readings))


def _single_slashes(path: str) -> str:
    return re.sub("//+", "/", path.replace("\\", "/"))


def _decoded(path: str, escapes: re.Pattern[str] = _ESCAPE) -> str:
    """Respelt as Python's own escapes, which a codec undoes with no Python code run for each."""
    respelt = escapes.sub(r"\\x", path.replace("\\", "\\\\"))
    return respelt.encode("latin-1", "backslashreplace").decode("unicode_escape")


def _bare(path: str) -> str:
    return re.sub(r";[^/\\]*", "", path)
