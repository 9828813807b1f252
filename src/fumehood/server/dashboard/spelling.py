"""Values as a page spells them. An agent's text stays text, and nothing in it stays unseen."""

import json
import shlex
import time
from datetime import UTC, datetime
from itertools import chain, groupby
from typing import Any

from markupsafe import Markup, escape

_BLANKS = (0x34F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800, 0x3164, 0xFFA0)
_SELECTORS = (range(0x180B, 0x1810), range(0xFE00, 0xFE10), range(0xE0100, 0xE01F0))
_UNSEEN = frozenset(map(chr, chain(_BLANKS, *_SELECTORS)))
"""Python counts these as printable, and a browser draws nothing for them."""
_SPANS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def is_shallow(encoded: str) -> bool:
    """Whether this JSON is sure to be laid out within the stack."""
    return encoded.count("[") + encoded.count("{") <= 200


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def visible(value: object, lines: bool = False) -> Markup:
    """Each control, bidirectional or invisible character is spelled out and marked."""
    text = _text(value)
    if lines and not isinstance(value, str) and is_shallow(text):
        text = json.dumps(value, ensure_ascii=False, indent=2)
    return Markup("\n").join(map(_marked, text.split("\n") if lines else [text]))


def _marked(text: str) -> Markup:
    if text.isprintable() and _UNSEEN.isdisjoint(text):
        return escape(text)
    runs = groupby(escape(text), lambda character: character.isprintable() and character not in _UNSEEN)
    pieces = (
        "".join(run) if is_seen else f"<mark>{''.join(run).encode('unicode_escape').decode()}</mark>"
        for is_seen, run in runs
    )
    return Markup("".join(pieces))


def cut(value: object, most: int = 160) -> Markup:
    text = _text(value)
    return visible(text[:most]) + "…" * (len(text) > most)


def gist(record: dict[str, Any]) -> str:
    """What a record is about, in a line."""
    what = record.get("what")
    if not isinstance(what, dict):
        named = ("exit_code", "limit", "error", "seconds")
        what = {name: record[name] for name in named if record.get(name) is not None}
    if record.get("action") == "login":
        return f"from {record.get('client')}: {record.get('reason', 'signed in')}"
    if "method" in what and "path" in what and "host" not in what:
        return f"{what['method']} {what['path']}"
    if "tool" in what:
        return f"{what['tool']} {_text(what.get('arguments', {}))}"
    for name in what.keys() & {"command", "code"}:
        return shlex.join(map(str, what[name])) if isinstance(what[name], list) else str(what[name])
    return " ".join(
        f"{name}={_text(value)}" for name, value in what.items() if value not in (None, "", [], {})
    )


def _moment(when: float | str) -> datetime:
    return datetime.fromisoformat(when) if isinstance(when, str) else datetime.fromtimestamp(when, UTC)


def dated(when: float | str, form: str = "%-d %b %Y, %H:%M UTC") -> Markup:
    moment = _moment(when)
    return Markup('<time datetime="{}">{}</time>').format(f"{moment:%FT%TZ}", moment.strftime(form))


def relative(when: float | str) -> Markup:
    """The script goes on counting, in the same words."""
    moment = _moment(when)
    ahead = moment.timestamp() - time.time()
    size, unit = next((span for span in _SPANS if abs(ahead) >= span[0]), _SPANS[-1])
    amount = f"{int(abs(ahead) // size)} {unit}"
    return Markup('<time datetime="{0}" title="{0}" data-relative>{1}</time>').format(
        f"{moment:%FT%TZ}", f"in {amount}" if ahead > 0 else f"{amount} ago"
    )
