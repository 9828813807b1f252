"""A sandbox's output under `filters.output`: whole results, and streams as they come."""

import codecs

from msgspec.structs import replace

from fumehood.gate import filtering
from fumehood.gate.gate import Gate
from fumehood.gate.session import Session
from fumehood.gate.steps import Steps
from fumehood.policy import Policy
from fumehood.sandbox.core import Core
from fumehood.sandbox.results import CellError, Result
from fumehood.scan.document import Parts
from fumehood.scan.stream import Stream

_Decoder = codecs.getincrementaldecoder("utf-8")


class Screening:
    def __init__(self, policy: Policy, session: Session | None) -> None:
        self._session = session._under(policy) if session else Gate(policy).session()
        self._screen = self._session._screen("output")
        self.check_streams = self._screen.check_streams

    def result(self, core: Core, action: str, result: Result) -> Steps[Result]:
        """Raises `Denied` for one that is blocked, though its work has been done."""
        error = result.error and [result.error.name, result.error.message, result.error.traceback]
        shown = [[None if isinstance(o.data, bytes) else o.data, o.text] for o in result.outputs]
        parts = Parts([result.stdout_bytes, result.stderr_bytes, result.value, error, shown, result.hints])
        found = yield from filtering.screened(self._session, "output", parts)
        flags = yield from filtering.passed(
            self._session, core.trail, "output", action, found, lambda: core.link.failure
        )
        if found.is_changed:
            stdout, stderr, value, error, shown, hints = found.data
            outputs = [
                replace(output, data=output.data if data is None else data, text=text)
                for output, (data, text) in zip(result.outputs, shown, strict=True)
            ]
            result = replace(result, stdout_bytes=stdout, stderr_bytes=stderr, value=value, hints=hints)
            result = replace(result, error=error and CellError(*error), outputs=outputs)
        return replace(result, flags=flags, labels=result.labels | self._session.labels)

    def decoder(self) -> codecs.IncrementalDecoder:
        return _Redacting(Stream(self._screen.redactions))


class _Redacting(codecs.IncrementalDecoder):
    def __init__(self, stream: Stream) -> None:
        self._stream, self._decoder = stream, _Decoder("replace")

    def decode(self, input: bytes, final: bool = False) -> str:  # type: ignore[override]
        text = self._stream.feed(self._decoder.decode(input, final))
        return text + self._stream.flush() if final else text
