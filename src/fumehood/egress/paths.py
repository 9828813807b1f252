"""The canonical form of a request's path, and which patterns match it.

`canonical` settles what has one meaning: dot segments, doubled slashes, backslashes and needless escapes.
Its result is both judged and sent. The rest must reach the server as it is, and servers disagree about it:
some take `%2f` for a slash, some drop `;parameters`, some decode twice. So a path is read in each of those
ways. A grant must match every reading, a denial any one, and a dot segment in any reading is refused.

Paths are held as Latin-1 text, one character to a byte.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote

from fumehood.policy.overlap import fits

_STAR = "\u2217"  # A pattern's wildcard. It is outside Latin-1, so no path can decode to it.
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}")
_NEEDLESS = re.compile(r"%(2[de]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5f|7e)", re.IGNORECASE)
_BROKEN = re.compile(r"%(?![0-9A-Fa-f]{2})")
# NUL ends a C string, and the bytes C0 and C1 only ever start an overlong spelling of ASCII.
_TREACHEROUS = re.compile("[\0\xc0\xc1]")
_DOTS = re.compile(r"/\.\.?[\x00-\x20]*(/|$)")


def canonical(target: bytes) -> bytes:
    """A request target with its path made canonical, and its query unchanged; else `ValueError`."""
    path, mark, query = target.decode("latin-1").partition("?")
    if not path.startswith("/"):
        raise ValueError("it does not start with a slash")
    if _BROKEN.search(path):
        raise ValueError("it holds a % that starts no escape")
    segments = _NEEDLESS.sub(lambda found: _decoded(found[0]), path).replace("\\", "/").split("/")
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment not in ("", "."):
            kept.append(segment)
    path = "/" + "/".join([*kept, ""] if segments[-1] in ("", ".", "..") else kept)
    for reading in _readings(path):
        if _DOTS.search(reading):
            raise ValueError("a server could find a dot segment in it")
        if _TREACHEROUS.search(reading):
            raise ValueError("it holds an encoded NUL or an overlong character")
    return (path + mark + query).encode("latin-1")


def readings(target: bytes) -> tuple[str, ...]:
    """Each path that a server could take a canonical target for."""
    return _readings(target.decode("latin-1").partition("?")[0])


def surely(patterns: Iterable[str], path: tuple[str, ...]) -> bool:
    """For a grant: whether one of the patterns matches however the path is read."""
    return any(all(fits(*pair, _STAR) for pair in zip(_read(p), path, strict=True)) for p in patterns)


def possibly(patterns: Iterable[str], path: tuple[str, ...]) -> bool:
    """For a denial: whether any reading matches, in any case, with or without a slash at its end."""
    spellings = {reading.lower().rstrip("/") + end for reading in path for end in ("", "/")}
    forms = {form.lower() for pattern in patterns for form in _read(pattern)}
    return any(fits(form, spelling, _STAR) for form in forms for spelling in spellings)


@lru_cache(maxsize=1024)
def _read(pattern: str) -> tuple[str, ...]:
    return _readings(pattern.encode().decode("latin-1").replace("*", _STAR))


def _readings(path: str) -> tuple[str, ...]:
    literal = _ESCAPE.sub(lambda found: "%2f" if found[0] in ("%2f", "%2F") else _decoded(found[0]), path)
    once = _decoded(path)
    twice = re.split("[?#]", _decoded(once))[0]
    loose = (once, _bare(once), _decoded(_bare(path)), twice, _bare(twice))
    return (literal, *(re.sub(r"[/\\]+", "/", reading) for reading in loose))


def _decoded(path: str) -> str:
    return unquote(path, "latin-1")


def _bare(path: str) -> str:
    return re.sub(r";[^/\\]*", "", path)
