"""A sandbox's output under `filters.output`: whole results, and streams as they come."""

import codecs
from typing import Any

from msgspec.structs import replace

from fumehood.decision import Decision
from fumehood.gate import filtering
from fumehood.gate.flow import UNTRUSTED
from fumehood.gate.gate import Gate
from fumehood.gate.session import Session
from fumehood.gate.steps import Steps
from fumehood.policy import Policy
from fumehood.sandbox.core import Core
from fumehood.sandbox.results import CellError, Output, Result
from fumehood.scan.document import Parts
from fumehood.scan.finding import Finding
from fumehood.scan.stream import Stream

_Decoder = codecs.getincrementaldecoder("utf-8")
TABLE = "[REDACTED:table]"


class Screening:
    """For one action."""

    def __init__(self, session: Session) -> None:
        self._session, self._screen = session, session._screen("output")
        self.check_streams = self._screen.check_streams
        self.objections: dict[str, Decision] = {}
        """Met in its streams, which have been silent since."""

    def result(self, core: Core, action: str, result: Result) -> Steps[Result]:
        """Raises `Denied` for one that is blocked, though its work has been done."""
        found = yield from filtering.screened(self._session, "output", _parts(result))
        rules = {verdict.rule for verdict in found.verdicts}  # A stream can be longer than its result.
        found.verdicts.extend(objection for rule, objection in self.objections.items() if rule not in rules)
        flags = yield from filtering.passed(
            self._session, core.trail, "output", action, found, lambda: core.link.failure
        )
        result = _rebuilt(result, found.data) if found.is_changed else result
        return replace(result, flags=result.flags + flags, labels=result.labels | self._session.labels)

    def decoder(self) -> codecs.IncrementalDecoder:
        return _Screened(self, Stream(self._redactions))

    def _redactions(self, text: str) -> list[Finding]:
        found = self._screen.in_stream(text)
        self.objections |= {verdict.rule: verdict for verdict in found.verdicts if verdict.effect != "allow"}
        if found.is_suspect:
            self._session._flow.mark("a sandbox's output", (UNTRUSTED,))
        return list(found.data)


def session_for(policy: Policy, session: Session | None) -> Session:
    return session._under(policy) if session else Gate(policy).session()


class _Screened(codecs.IncrementalDecoder):
    def __init__(self, screening: Screening, stream: Stream) -> None:
        self._screening, self._stream, self._decoder = screening, stream, _Decoder("replace")

    def decode(self, input: bytes, final: bool = False) -> str:  # type: ignore[override]
        if self._screening.objections:
            return ""
        text = self._stream.feed(self._decoder.decode(input, final)) + (self._stream.flush() if final else "")
        return "" if self._screening.objections else text


def _parts(result: Result) -> Parts:
    error = result.error and Parts([result.error.name, result.error.message, result.error.traceback])
    outputs = [Parts([_shown(output), output.text]) for output in result.outputs]
    remarks = Parts(result.hints), Parts(Parts(denial[1:]) for denial in result.denials)
    return Parts([result.stdout_bytes, result.stderr_bytes, result.value, error, outputs, *remarks])


def _shown(output: Output) -> Any:
    """Each cell of a table goes beside its column's name."""
    if _is_table(output):
        names = list(map(str, output.data["columns"]))
        rows = [[{name: cell} for name, cell in zip(names, row, strict=True)] for row in output.data["rows"]]
        return Parts([{key: part for key, part in output.data.items() if key != "rows"}, rows])
    return None if output.kind == "image" and isinstance(output.data, bytes) else output.data


def _is_table(output: Output) -> bool:
    match output.data:
        case {"columns": list(columns), "rows": list(rows)}:
            return all(isinstance(row, list) and len(row) == len(columns) for row in rows)
    return False


def _rebuilt(result: Result, parts: Parts) -> Result:
    stdout, stderr, value, error, shown, hints, denials = parts
    outputs = []
    for output, (data, text) in zip(result.outputs, shown, strict=True):
        if _is_table(output):
            rows = [[cell for entry in row for cell in entry.values()] for row in data[1]]
            data = data[0] | {"rows": rows}
            if repr(rows) != repr(output.data["rows"]):  # As text, its cells are far from their names.
                value, text = TABLE if result.value == output.text else value, TABLE
        outputs.append(replace(output, data=output.data if data is None else data, text=text))
    return replace(
        result,
        stdout_bytes=stdout,
        stderr_bytes=stderr,
        value=value,
        error=error and CellError(*error),
        outputs=outputs,
        hints=list(hints),
        denials=[Decision(old.effect, *new) for old, new in zip(result.denials, denials, strict=True)],
    )
