"""Does a value stand whole in a trusted text, or in the policy's list?

Part of a word, an address or a link is not whole: `bo@example.com` vouches for neither `o@example.com` nor
`example.com`.
"""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from fumehood.gate.links import canonical

_OPENING, _CLOSING = "\"'`(<[{*\u2018\u201c\u00ab", "\"'`)>]}*.,;:!?\u2019\u201d\u00bb"
_UNSPACED = "\u2e80"
"""From here on lie the scripts that put no space around an address."""
_ADDRESS = re.compile(r"[A-Za-z0-9._+'-]+@[A-Za-z0-9.-]+")
_MOST_PUNCTUATION = 8


def stands_in(value: str, text: str) -> bool:
    flags = re.IGNORECASE | re.ASCII if _ADDRESS.fullmatch(value) else re.NOFLAG
    if not flags and value not in text:
        return False
    places = (match.span() for match in re.finditer(re.escape(value), text, flags))
    return any(_begins(text, start, value) and _ends(text, end, value) for start, end in places)


def same(value: str) -> str:
    """The spelling by which two values are compared."""
    return value.lower() if _ADDRESS.fullmatch(value) else value


def is_listed(value: str, entries: Iterable[str]) -> bool:
    return any(_takes_in(entry, value) for entry in entries)


def _takes_in(entry: str, value: str) -> bool:
    if entry.startswith("*@"):
        return bool(_ADDRESS.fullmatch(value)) and value.lower().endswith(entry[1:].lower())
    if entry.endswith("/*"):
        base, link = canonical(entry[:-1]), canonical(value)
        is_simple = not re.search(r"\.\.|[\s\\()\[\]]|//", unquote(link[len(base) :]))
        return link == base or (link.startswith(base + "/") and is_simple)
    return same(entry) == same(value) or ("/" in entry + value and canonical(entry) == canonical(value))


def _begins(text: str, start: int, value: str) -> bool:
    before = text[max(start - _MOST_PUNCTUATION, 0) : start].rstrip(_OPENING)
    if not before:
        return start <= _MOST_PUNCTUATION
    return _divides(before[-1], value[0]) or (before[-1] in ",;:" and "@" in value)


def _ends(text: str, end: int, value: str) -> bool:
    following = text[end : end + _MOST_PUNCTUATION]
    after = following.removeprefix("'s").removeprefix("\u2019s").lstrip(_CLOSING)
    if not after:
        return end + _MOST_PUNCTUATION >= len(text)
    return _divides(after[0], value[-1]) or ("@" in value and following.lstrip(_OPENING + ">")[:1] in ",;")


def _divides(neighbour: str, edge: str) -> bool:
    return neighbour.isspace() or (neighbour >= _UNSPACED and (edge.isascii() or not neighbour.isalpha()))
