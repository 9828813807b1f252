"""From offsets in UTF-8 to offsets in characters."""

from collections.abc import Iterable

_CONTINUATIONS = bytes(range(0x80, 0xC0))


def in_characters(data: bytes, offsets: Iterable[int]) -> dict[int, int]:
    table, characters, at = {}, 0, 0
    for offset in sorted(offsets):
        characters += len(data[at:offset].translate(None, _CONTINUATIONS))
        table[offset], at = characters, offset
    return table
