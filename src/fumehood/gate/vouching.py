"""Does a value stand whole in a trusted text, or in the policy's list?

Part of a word, an address or a link is not whole: `bo@example.com` vouches for neither `o@example.com` nor
`example.com`.
"""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from fumehood.gate.links import as_rendered, canonical, host_of, links

_OPENING, _CLOSING = "\"'`(<[{*\u2018\u201c\u00ab", "\"'`)>]}*.,;:!?\u2019\u201d\u00bb"
_UNSPACED = "\u2e80"
"""From here on lie the scripts that put no space around an address."""
_ADDRESS = re.compile(r"(?<![A-Za-z0-9._+'-])[A-Za-z0-9._+'-]++@[A-Za-z0-9.-]++")
_MAILBOX = re.compile(rf" *+(?:({_ADDRESS.pattern})|[\w '-]*+<({_ADDRESS.pattern})>) *+")
_MOST_PUNCTUATION = 8
_MOST_PLACES = 1000
_OVERHEAD = 64
"""What an entry costs beside its characters."""


class Trusted:
    """What some texts and values vouch for. Words, addresses and links are indexed; a phrase is searched for.

    An `echo` is what a tool was asked, as `echo_of` gives it. Nothing that repeats it is taken in.
    """

    def __init__(self) -> None:
        self.size = 0
        self.hosts: set[str] = set()
        self._values: set[str] = set()
        self._links: set[str] = set()
        self._texts: set[tuple[str, str]] = set()

    def add_text(self, text: str, echo: str = "") -> None:
        if (text, echo) in self._texts:
            return
        self._texts.add((text, echo))
        self.size += len(text) + len(echo) + _OVERHEAD
        words = {word.lstrip(_OPENING).rstrip(_CLOSING) for word in text.split()}
        for value in words.union(_whole_addresses(text)):
            if not _echoes(value, echo):
                self._keep(self._values, same(value))
        for link in links(text):
            if not _echoes(link, echo):
                self._add_link(link)

    def add_value(self, value: str, echo: str) -> None:
        if _echoes(value, echo):
            return
        self._keep(self._values, same(value))
        found = links(value)
        if len(found) == len(value.split()) == 1 and as_rendered(value).startswith(found[0]):
            self._add_link(found[0])

    def has(self, value: str) -> bool:
        return same(value) in self._values or canonical(value) in self._links

    def finds(self, value: str) -> bool:
        return any(
            value in text and _stands_in(value, text) and not _echoes(value, echo)
            for text, echo in self._texts.copy()
        )

    def _add_link(self, link: str) -> None:
        self._keep(self._links, canonical(link))
        self._keep(self.hosts, host_of(link))

    def _keep(self, kept: set[str], value: str | None) -> None:
        if value and value not in kept:
            kept.add(value)
            self.size += len(value) + _OVERHEAD


def echo_of(arguments: Iterable[str]) -> str:
    text = "\n".join(arguments)
    return "\n".join({text, as_rendered(text)}).lower()


def mailboxes(value: str) -> list[str]:
    """The addresses of `a@x.org, Bo <b@y.org>`. Any other value is left whole."""
    if "@" not in value:
        return [value]
    matches = [_MAILBOX.fullmatch(part) for part in value.replace(";", ",").split(",")]
    return [match[1] or match[2] for match in matches if match] if all(matches) else [value]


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


def _echoes(value: str, echo: str) -> bool:
    """Words around an address, or a path behind a host, do not make it the tool's own."""
    if not echo:
        return False
    addresses = (address.strip("'.") for address in _ADDRESS.findall(value))
    hosts = (host_of(link) or link for link in links(value))
    core = canonical(value.lstrip(_OPENING).rstrip(_CLOSING))
    return any(part.lower() in echo for part in (core, *addresses, *hosts))


def _whole_addresses(text: str) -> Iterator[str]:
    for match in _ADDRESS.finditer(text):
        address = match[0].lstrip("'").rstrip(".")
        if _is_whole(address, text, text.index(address, match.start())):
            yield address


def _stands_in(value: str, text: str) -> bool:
    start = -1
    for _ in range(min(_MOST_PLACES, len(text) // len(value))):
        if (start := text.find(value, start + 1)) < 0:
            break
        if _is_whole(value, text, start):
            return True
    return False


def _is_whole(value: str, text: str, start: int) -> bool:
    return _begins(text, start, value) and _ends(text, start + len(value), value)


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
    is_in_list = "@" in value and following.lstrip(_OPENING + ">").startswith((",", ";"))
    return is_in_list or _divides(after[0], value[-1])


def _divides(neighbour: str, edge: str) -> bool:
    return neighbour.isspace() or (neighbour >= _UNSPACED and (edge.isascii() or not neighbour.isalpha()))
