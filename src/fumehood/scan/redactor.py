"""Replace known values in a stream, however it is split and in the encodings that servers commonly use.

Each value is expanded once into its spellings, and each spelling is sought with `bytes.find`, so the time is
linear in the stream. The leftmost match wins, then the longest. Bytes are held back only while they could
still become a match, so the output is the same for every way of splitting the input.
"""

from __future__ import annotations

from binascii import b2a_base64
from heapq import heapify, heappop, heapreplace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

_PLAIN = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."
# What each family of encoders leaves as it is: RFC 3986, Python's paths, JavaScript's two, forms, PHP, .NET.
_URL_KEEPS = (b"~", b"~/", b"~!*'()", b"~!*'();/?:@&=+$,#", b"*", b"", b"!*()")
# What each writes as \u00XX though it need not: most, Go, Gson, .NET.
_JSON_ESCAPES = ("", "<>&", "<>&='", "<>&'+`\"")
_JSON_SHORT = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\b": "\\b", "\f": "\\f"}
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_SHORTEST_ENCODED = 6  # Anything shorter would turn up in other data by chance.


class Redactor:
    """One stream. With `same_length`, each replacement is cut or padded to the length of what it replaces."""

    def __init__(self, replacements: Mapping[bytes, bytes], same_length: bool = False) -> None:
        self._same_length = same_length
        self._shared: list[dict[bytes, bytes]] = [{}]  # Swapped whole, so other threads need no lock.
        self._held = b""
        self.learn(replacements)

    def learn(self, replacements: Mapping[bytes, bytes]) -> None:
        """Seek these too from now on, here and in every stream that `fresh` made."""
        table = dict(self._shared[0])
        for value, stand_in in replacements.items():
            if value:
                table |= _spellings(value, stand_in, self._same_length)
        self._shared[0] = table

    def fresh(self) -> Redactor:
        """Another stream for the same values, at no cost."""
        other = Redactor({}, self._same_length)
        other._shared = self._shared
        return other

    def feed(self, data: bytes) -> bytes:
        clean, self._held = _scrub(self._shared[0], self._held + data, is_last=False)
        return clean

    def flush(self) -> bytes:
        """End the stream. The next `feed` begins another."""
        clean, self._held = _scrub(self._shared[0], self._held, is_last=True)
        return clean

    def text(self, whole: str) -> str:
        """Redact a whole string, apart from the stream."""
        data = whole.encode(errors="surrogatepass")
        clean = _scrub(self._shared[0], data, is_last=True)[0]
        try:
            return clean.decode(errors="surrogatepass")
        except UnicodeError:  # A value that is not text itself has cut a character in two.
            return clean.decode(errors="replace")


def _scrub(table: dict[bytes, bytes], data: bytes, is_last: bool) -> tuple[bytes, bytes]:
    """What can be let out, and what must wait for more."""
    matches = [(at, -len(form), form) for form in table if (at := data.find(form)) >= 0]
    heapify(matches)
    pieces: list[bytes] = []
    done, undecided = 0, len(data) if is_last else _first_undecided(table, data, 0)
    while matches and matches[0][0] < undecided:
        at, order, form = matches[0]
        if at >= done:
            pieces += data[done:at], table[form]
            done = at + len(form)
            if done > undecided:
                undecided = _first_undecided(table, data, done)
        if (at := data.find(form, done)) >= 0:
            heapreplace(matches, (at, order, form))
        else:
            heappop(matches)
    return b"".join([*pieces, data[done:undecided]]), data[undecided:]


def _first_undecided(table: dict[bytes, bytes], data: bytes, start: int) -> int:
    """Where the longest tail begins that is the start of a spelling, and not yet all of it."""
    first = len(data)
    for form in table:
        at = max(start, len(data) - len(form) + 1)
        while (at := data.find(form[0], at, first)) >= 0:
            if form.startswith(data[at:]):
                first = at
            at += 1
    return first


def spellings(value: bytes) -> list[bytes]:
    return list(_spellings(value, value, same_length=False))


def _spellings(value: bytes, stand_in: bytes, same_length: bool) -> dict[bytes, bytes]:
    """Each spelling of the value, with the stand-in spelled alike so that the whole still parses."""
    if same_length:
        stand_in = _fit(stand_in, len(value))
    in_step = _fit(stand_in, len(stand_in) + (len(value) - len(stand_in)) % 3)  # With base64's groups.
    table = {value: stand_in}
    for encode, other in ((_hex, stand_in), (_any_case, stand_in), (_base64, in_step)):
        for form, new in zip(encode(value), encode(other), strict=True):
            if len(form) >= _SHORTEST_ENCODED:
                table.setdefault(form, _fit(new, len(form)) if same_length else new)
    return table


def _fit(data: bytes, length: int) -> bytes:
    return data[:length].ljust(length, b"x")


def _base64(value: bytes) -> Iterator[bytes]:
    """The characters that depend on the value alone, at each place that it can have in a group of three."""
    for before in range(3):
        whole = b2a_base64(bytes(before) + value)
        core = whole[(before * 8 + 5) // 6 : (before + len(value)) * 8 // 6]
        yield core
        yield core.translate(_URL_SAFE)
        yield core.replace(b"/", b"\\/")
        yield _percent(core, b"", b"%%%02X")


def _hex(value: bytes) -> Iterator[bytes]:
    yield value.hex().encode()
    yield value.hex().upper().encode()


def _any_case(value: bytes) -> Iterator[bytes]:
    """Servers fold the case of what they take for a name."""
    for cased in (value, value.lower(), value.upper()):
        yield cased
        yield from _escaped(cased)


def _escaped(value: bytes) -> Iterator[bytes]:
    for keep in _URL_KEEPS:
        for digits in (b"%%%02X", b"%%%02x"):
            yield (form := _percent(value, keep, digits))
            yield form.replace(b"%20", b"+")
    text = value.decode(errors="surrogateescape")
    for also in _JSON_ESCAPES:
        for style, is_ascii in (("\\u%04x", False), ("\\u%04x", True), ("\\u%04X", True)):
            form = "".join(_json(c, also, style, is_ascii) for c in text).encode(errors="surrogateescape")
            yield form
            yield form.replace(b"/", b"\\/")


def _percent(value: bytes, keep: bytes, digits: bytes) -> bytes:
    keep += _PLAIN
    if not value.translate(None, keep):
        return value
    return b"".join(b"%c" % byte if byte in keep else digits % byte for byte in value)


def _json(character: str, also: str, style: str, is_ascii: bool) -> str:
    if character in _JSON_SHORT and character not in also:
        return _JSON_SHORT[character]
    if character < " " or character in also or (is_ascii and character > "~"):
        units = character.encode("utf-16-be", "surrogatepass")
        return "".join(style % int.from_bytes(units[at : at + 2]) for at in range(0, len(units), 2))
    return character
