"""`fumehood init --from-audit`: a `[network]` section that would allow what one sandbox asked for.

Every name here was chosen by a workload, which may have been hijacked. So only a valid host in its normal
form is written, never a path or a pattern, and whatever is doubtful is a comment that a person must undo.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from fumehood.audit import segments
from fumehood.audit.reader import Cursor, Record, decode
from fumehood.egress.addresses import off_limits
from fumehood.egress.registries import owners
from fumehood.egress.rules import Target, normalise
from fumehood.errors import AuditError
from fumehood.policy.hosts import block
from fumehood.policy.spelling import quoted
from fumehood.state import state_path

MOST_ENTRIES = 100
WARNING = "A workload chose these names, and any of them is a way out for your data. Read them before use."

_ACTIONS = ("network.lookup", "network.connect", "network.request")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_DENIED, _PRIVATE = "network.deny refused it", "a private address"
_Asked = tuple[str, int | None]


class Entry(NamedTuple):
    host: str
    """With its port, unless it was only looked up."""
    methods: list[str]
    withheld: str | None
    """Why it is only a comment."""


class Proposal(NamedTuple):
    sandbox: str
    registries: list[str]
    entries: list[Entry]
    complete: bool

    def text(self) -> str:
        lines = [
            "",
            "[network]",
            f"# Proposed from what sandbox {quoted(self.sandbox)} asked for.",
            f"# {WARNING}",
        ]
        if self.registries:
            lines.append(f"registries = [{', '.join(map(quoted, self.registries))}]")
        lines += ["# An entry with no port allows 80 and 443.", "allow = [", *map(_line, self.entries), "]"]
        if not self.complete:
            lines.append(f"# It asked for more than these {MOST_ENTRIES}. The rest are left out.")
        return "\n".join(lines) + "\n"

    def report(self) -> dict[str, object]:
        return self._asdict() | {"entries": [entry._asdict() for entry in self.entries]}


def propose(workspace: str, sandbox: str | None = None) -> Proposal:
    """From the sandbox whose id starts so, or else the latest in the workspace."""
    try:
        sandbox, records = _history(os.path.realpath(workspace), sandbox)
        return _gather(sandbox, records, owners([workspace]))
    except OSError as error:
        raise AuditError(f"cannot read the audit log: {error}") from error


def _history(workspace: str, named: str | None) -> tuple[str, Iterator[Record]]:
    folder = segments.log_folder(state_path())
    found: dict[str, str] = {}
    for sandbox, place, segment in _creations(folder):
        if (
            sandbox.startswith(named)
            if named
            else isinstance(place, str) and os.path.realpath(place) == workspace
        ):
            found[sandbox] = segment
            if not named or sandbox == named or len(found) > 1:
                break
    if len(found) != 1:
        which = f"whose id starts with {named!r}" if named else "in this folder"
        remedy = "`fumehood audit` lists the ids" if named else "run the command once with `fumehood run`"
        raise AuditError(f"the audit log has {'more than one' if found else 'no'} sandbox {which}; {remedy}")
    sandbox, segment = found.popitem()
    records = Cursor(folder, lambda path, number: None, segment).read()
    return sandbox, (r for r in records if r.get("sandbox") == sandbox and r.get("action") in _ACTIONS)


def _creations(folder: str) -> Iterator[tuple[str, object, str]]:
    """Each sandbox, its workspace and the segment in which it began, newest first."""
    for segment in reversed(segments.list_segments(folder)):
        for line in segments.history([segment]):
            record = decode(line) if b'"sandbox.create"' in line and line.endswith(b"\n") else None
            if record and record.get("action") == "sandbox.create" and isinstance(record.get("what"), dict):
                yield str(record.get("sandbox")), record["what"].get("workspace"), segment


def _gather(sandbox: str, records: Iterator[Record], known: set[tuple[Target, str]]) -> Proposal:
    methods: dict[_Asked, set[str]] = {}
    withheld: dict[_Asked, str] = {}
    registries, complete = set(), True
    for record in records:
        if not (asked := _asked(record.get("what"))):
            continue
        method, objection = record["what"].get("method"), _objection(asked[0], record)
        tools = {tool for (host, port), tool in known if asked in ((host, port), (host, None))}
        if tools and objection != _DENIED and method in (None, "GET", "HEAD"):
            registries |= tools
        elif asked not in methods and len(methods) >= MOST_ENTRIES:
            complete = False
        else:
            methods.setdefault(asked, set()).update([method] if method in _METHODS else [])
            if objection:
                withheld[asked] = objection
    entries = [
        Entry(_spelled(*asked), [method for method in _METHODS if method in seen], withheld.get(asked))
        for asked, seen in methods.items()
    ]
    return Proposal(sandbox, sorted(registries), sorted(entries, key=lambda entry: entry.host), complete)


def _asked(what: object) -> _Asked | None:
    if isinstance(what, dict) and isinstance(host := what.get("host"), str):
        port = what.get("port")
        with suppress(ValueError):
            if normalise(host) == host and (port is None or (type(port) is int and 0 < port < 1 << 16)):
                return host, port
    return None


def _objection(host: str, record: Record) -> str | None:
    if str(record.get("rule")).startswith("network.deny"):
        return _DENIED
    is_private = off_limits(host) if block(host) else "not a public address" in str(record.get("reason"))
    return _PRIVATE if is_private else None


def _spelled(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def _line(entry: Entry) -> str:
    text = quoted(entry.host)
    if entry.methods:
        text = f"{{ host = {text}, methods = [{', '.join(map(quoted, entry.methods))}] }}"
    return f"  # {text},  # Left out: {entry.withheld}." if entry.withheld else f"  {text},"
