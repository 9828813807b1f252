"""Audit records and findings as lines for people.

Known fields get a short form and every other field is shown as `name=value`, so nothing a later release adds
is hidden. A line is escaped as a whole, last, so no field can bring a line break or a control code with it.
"""

import json
import os
import re
import shlex
from typing import TYPE_CHECKING

from fumehood.audit.reader import Record
from fumehood.escape import printable

if TYPE_CHECKING:
    from fumehood.audit.verify import Finding

_VALUE_CHARS = 200
_JSON_ONLY = ("v", "prev", "mac", "pid", "policy", "sinks")


def record_line(record: Record) -> str:
    rest = {name: value for name, value in record.items() if name not in _JSON_ONLY}
    seq, time = rest.pop("seq"), rest.pop("time")[:19]
    if "sandbox" not in rest and "session" in rest:
        rest["sandbox"] = rest.pop("session")
    if "of" in rest:  # Its decision has shown them.
        rest.pop("session", None)
        rest.pop("task", None)
    sandbox, user, action = (_word(rest.pop(name, "-")) for name in ("sandbox", "user", "action"))
    event = rest.pop("event", "-")
    if event == "decision":
        verdict, words = _decision(rest)
    elif event == "outcome":
        verdict, words = _outcome(rest)
    else:
        verdict, words = _word(event), []
    details = " ".join(words + _pairs(rest))
    return printable(f"{seq:>6} {time}Z {sandbox:<12} {user:<8} {action:<14} {verdict:<6} {details}".rstrip())


def _decision(rest: Record) -> tuple[str, list[str]]:
    """The verdict and the details. Takes the fields that it shows out of `rest`."""
    effect = _word(rest.pop("effect", "-"))
    words = []
    if isinstance(rest.get("what"), dict):
        what = dict(rest.pop("what"))
        if "tool" in what:
            words.append(_call(what.pop("tool"), what.pop("arguments", None)))
        elif subject := next((name for name in ("command", "code", "path") if name in what), None):
            words.append(_subject(what.pop(subject)))
        words += _pairs(what)
    if effect != "allow":
        return effect.upper(), words
    rest.pop("rule", None)
    return effect, words


def _outcome(rest: Record) -> tuple[str, list[str]]:
    words = _pairs({"of": rest.pop("of", None)})
    if isinstance(rest.get("seconds"), int | float):
        seconds = rest.pop("seconds")
        words.append(f"{seconds * 1000:.1f}ms" if seconds < 1 else f"{seconds:.1f}s")
    return "ok" if rest.pop("ok", False) else "FAILED", words


def _call(tool: object, arguments: object) -> str:
    """Each value is cut by itself, so that a long one cannot push the next out of sight."""
    if not isinstance(arguments, dict):
        return _subject(tool)
    listed = ", ".join(f"{_name(name)}={_argument(value)}" for name, value in arguments.items())
    return "`" + f"{_name(tool)}({listed})".replace("`", r"\x60") + "`"


def _name(name: object) -> str:
    return _cut(name) if isinstance(name, str) and re.fullmatch(r"[\w.-]+", name) else _argument(name)


def _argument(value: object) -> str:
    if isinstance(value, dict) and "start" in value:  # The gate has kept only that, and a digest.
        value = f"{str(value['start'])[: _VALUE_CHARS - 3]}..."
    return json.dumps(_cut(value) if isinstance(value, str) else value, ensure_ascii=False)


def _subject(value: object) -> str:
    """In backquotes, with its own escaped, so that workload text cannot pose as the fields after it."""
    if isinstance(value, list):
        value = shlex.join(map(str, value))
    return "`" + _cut(str(value)).replace("`", r"\x60") + "`"


def _pairs(fields: Record) -> list[str]:
    return [f"{_word(name)}={_word(value)}" for name, value in fields.items() if value not in (None, [], {})]


def _word(value: object) -> str:
    if isinstance(value, str) and value and " " not in value and '"' not in value:
        return _cut(value)
    if isinstance(value, str):
        value = _cut(value)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _cut(text: str) -> str:
    extra = len(text) - _VALUE_CHARS
    return f"{text[:_VALUE_CHARS]}...[+{extra} characters]" if extra > 0 else text


def finding_line(finding: "Finding") -> str:
    """Such as `edited: record 7 (0000000000000001.jsonl, line 7): it does not match its MAC`."""
    place = os.path.basename(finding.file or "") + (f", line {finding.line}" if finding.line else "")
    if finding.seq is None:
        subject = place
    else:
        one = finding.seq == finding.last
        subject = f"record {finding.seq}" if one else f"records {finding.seq} to {finding.last}"
        subject += f" ({place})" if place else ""
    return ": ".join(filter(None, (finding.kind, subject, finding.detail)))
