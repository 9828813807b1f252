"""A page of rows, spelled for a terminal or as Markdown. All text is escaped here, and nowhere else."""

import re
import textwrap
from typing import NamedTuple

from fumehood.escape import printable


class Row(NamedTuple):
    label: str
    text: str
    items: tuple[str, ...] = ()
    more: int = 0
    """How many items were left out."""
    aside: str = ""
    after: str = ""
    """Text that follows the items."""


class Block(NamedTuple):
    title: str
    rows: list[Row]
    columns: tuple[str, str, str] | None = None
    """The headings, if Markdown is to make a table of it."""


def terminal(heading: str, blocks: list[Block], width: int) -> str:
    parts = ["\n".join(_wrapped("", heading, width, 0))]
    for block in blocks:
        margin = max(len(row.label) + 4 for row in block.rows)
        rows = (line for row in block.rows for line in _terminal_row(row, width, margin))
        parts.append("\n".join([block.title, *rows]))
    return "\n\n".join(parts)


def _terminal_row(row: Row, width: int, margin: int) -> list[str]:
    text = _sentence(row)
    label = f"  {row.label or '-'}".ljust(margin - 1) + " "
    if not row.aside:
        return _wrapped(label, text, width, margin)
    if len(label) + len(printable(text)) + len(row.aside) + 4 <= width:
        return _wrapped(label, f"{text}  [{row.aside}]", width, margin)
    return _wrapped(label, text, width, margin) + _wrapped(" " * margin, f"[{row.aside}]", width, margin + 1)


def _wrapped(start: str, text: str, width: int, margin: int) -> list[str]:
    wrapper = textwrap.TextWrapper(width, start, " " * margin, break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(printable(text))


def markdown(heading: str, blocks: list[Block]) -> str:
    parts = [_escaped(heading)]
    for block in blocks:
        cells = [_cells(row) for row in block.rows]
        if block.columns:
            lines = [f"| {' | '.join(row)} |" for row in (block.columns, ("---",) * 3, *cells)]
        else:
            lines = ["- " + " ".join(filter(None, row)) for row in cells]
        parts += [f"### {block.title}", "\n".join(lines)]
    return "\n\n".join(parts)


def _cells(row: Row) -> tuple[str, str, str]:
    label = f"**{_escaped(' '.join(row.label.split()))}**" if row.label else ""
    safe = row._replace(
        text=_escaped(row.text), items=tuple(map(_code, row.items)), after=_escaped(row.after)
    )
    return label, _sentence(safe), _escaped(row.aside)


def _sentence(row: Row) -> str:
    listed = ", ".join(row.items) + f" and {row.more} more" * bool(row.more)
    return ": ".join(filter(None, (row.text, listed))) + row.after


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#@$!]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))


def _code(text: str) -> str:
    """Renderers disagree about a bar or a backtick in a code span, so such a name is escaped text."""
    return _escaped(text) if {"`", "|"} & {*text} else f"`{printable(text)}`"
