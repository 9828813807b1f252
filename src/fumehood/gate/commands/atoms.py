"""From the pieces of a word to its values: escapes, braces, patterns and the tilde."""

import re
from itertools import product
from math import prod
from typing import NamedTuple

from fumehood.gate.commands.model import Reading, Simple, Word

QUOTED, BARE, ONE, MANY = "q", "b", "1", "n"
_MOST_ALTERNATIVES = 256
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|[0-7]{1,3}|.)", re.S)
_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


class Atom(NamedTuple):
    text: str
    kind: str
    """Quoted or bare text, an expansion to one word or to many, or a bare character with a meaning."""
    inner: tuple[Simple, ...] = ()


def unescaped(text: str) -> str:
    """The value of `$'text'`."""

    def value(match: re.Match[str]) -> str:
        if (code := match[1])[0] in "01234567":
            return chr(int(code, 8) & 0xFF)
        if len(code) > 1:
            return chr(min(int(code[1:], 16), 0x10FFFF))
        return _LETTERS.get(code, match[0])

    return _ESCAPE.sub(value, text).partition("\0")[0]


def literal(atoms: list[Atom]) -> Word:
    """Where bash neither splits nor matches files: an assignment, a here-string."""
    kinds = {MANY: ONE, ONE: ONE, "~": "~", "=": "=", ":": ":"}
    return _word([atom._replace(kind=kinds.get(atom.kind, QUOTED)) for atom in atoms])


def expanded(atoms: list[Atom], reading: Reading) -> list[Word]:
    shape = "".join(atom.kind for atom in atoms)
    first, last = shape.find("{"), shape.rfind("}")
    between = "".join(a.text for a in atoms[first:last]) if 0 <= first < last else ""
    if "," not in between and ".." not in between:
        return [_word(atoms)]
    if "$" in shape:
        reading.unknown(between, "braces put an expansion together")
    if (choices := _choices(atoms, shape)) and (count := prod(map(len, choices))) <= _MOST_ALTERNATIVES:
        reading.spend(count * len(atoms))
        joined = ([atom for piece in pieces for atom in piece] for pieces in product(*choices))
        return [_word(each) for each in joined if each]
    return [_word([a._replace(kind="*") if a.kind in "{}" else a for a in atoms])]


def _choices(atoms: list[Atom], shape: str) -> list[list[list[Atom]]] | None:
    """Only for plain lists side by side. Sequences and nested braces count as patterns."""
    choices = []
    for match in re.finditer(r"\{[^{}]*\}|[^{}]+|.", shape):
        start, end = match.span()
        if match[0][0] not in "{}":
            choices.append([atoms[start:end]])
        elif "," in match[0]:
            cuts = [start, *(at for at in range(start, end) if shape[at] == ","), end - 1]
            choices.append([atoms[cuts[i] + 1 : cuts[i + 1]] for i in range(len(cuts) - 1)])
        else:
            return None
    return choices


def _word(atoms: list[Atom]) -> Word:
    texts = [atom.text for atom in atoms]
    shape = "".join(atom.kind for atom in atoms)
    open_at = [match.start() for match in re.finditer(r"[1n*?]|(?<![^=:])~", shape)]
    if 0 <= (bracket := shape.find("[")) < (closing := shape.rfind("]")):
        open_at += (bracket, closing)
    if not open_at:
        return Word("".join(texts))
    text, inner = "".join(texts), tuple(simple for atom in atoms for simple in atom.inner)
    head, tail = "".join(texts[: min(open_at)]), "".join(texts[max(open_at) + 1 :])
    if shape[max(open_at)] == "~":
        tail = "".join(tail.partition("/")[1:])
    is_path = (shape[0] == "~" and text[1:2] in ("", "/")) or (shape[0] == ONE and text[0] in "<>")
    is_pattern = "*" in shape or "?" in shape or 0 <= bracket < closing
    return Word(text, False, "/" if is_path else head, tail, MANY in shape, inner, is_pattern=is_pattern)
