"""One request to a model: read whole, paid for, sent, and settled by its answer."""

import json
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING

import h11

from fumehood.decision import Decision
from fumehood.egress.models import Accountant, Refused, Usage
from fumehood.egress.models import request as requests
from fumehood.egress.models.answer import Reading, Unasked
from fumehood.egress.proxy import heads, messages
from fumehood.egress.proxy.answer import Answer
from fumehood.egress.proxy.messages import Headers, Reader
from fumehood.egress.proxy.streams import CHUNK, Stream
from fumehood.errors import AuditError
from fumehood.policy import format_size

if TYPE_CHECKING:
    from fumehood.egress.proxy.connection import Connection

LARGEST, MOST_HELD = 32 << 20, 128 << 20
"""Of one request, and of all a tenant's that are not yet sent."""


class Metered:
    def __init__(self, connection: "Connection", accountant: Accountant, answer: Answer) -> None:
        self._connection, self._accountant, self._answer = connection, accountant, answer
        self._held, self._body = 0, b""
        self._reading: Reading | None = None
        self._is_sent = False

    async def admit(self, asking: Reader, request: h11.Request) -> bool:
        """If not, the client has been told why."""
        try:
            requests.check(request)
            host = self._connection.target.host
            self._body, estimate, asked = requests.read(request, host, await self._receive(asking, request))
            self._reading = Reading(estimate, self._recorded(await self._accountant.admit(host, estimate)))
        except Refused as refused:
            self._connection.note(refused.decision, "model.call")
            await asking.stream.send(_told(refused, with_body=request.method != b"HEAD"))
            return False
        if asked:
            self._answer.hidden.append(lambda _: Unasked())
        return True

    async def _receive(self, asking: Reader, request: h11.Request) -> bytes:
        too_large = requests.refusal(f"this request to a model is over {format_size(LARGEST)}", 413)
        if (messages.length_of(request) or 0) > LARGEST:
            raise too_large
        if messages.tokens(request.headers, b"expect") and request.http_version == b"1.1":
            await asking.stream.send(messages.response_head(100, b"Continue", []))
        body = bytearray()
        while isinstance(event := await asking.next(), h11.Data):
            body += event.data
            self._hold(len(body))
            if len(body) > LARGEST:
                raise too_large
            if self._accountant.held > MOST_HELD:
                reason = f"over {format_size(MOST_HELD)} of this tenant's requests to models are on their way"
                raise Refused(Decision.deny("quotas.model_calls", reason), 429, {"Retry-After": "1"})
        asking.release()
        return bytes(body)

    def _hold(self, size: int) -> None:
        self._accountant.held += size - self._held
        self._held = size

    def _recorded(self, settle: Callable[[Usage], None]) -> Callable[[Usage], None]:
        def record(usage: Usage) -> None:
            settle(usage)
            target = self._connection.target
            what = {"host": target.host, "port": target.port, "model": usage.model}
            what |= {"tokens_in": usage.input, "tokens_out": usage.output, "estimated": usage.is_estimate}
            with suppress(AuditError):  # The request itself is on record.
                self._connection.proxy.record("model.call", what, Decision.allow("quotas.model_calls"))

        return record

    def rewrite(self, headers: Headers) -> Headers:
        self._answer.watch = lambda status, headers: self._reading if status < 300 else None
        headers = messages.without(headers, b"content-length", b"transfer-encoding", b"expect", b"trailer")
        assert self._answer.request
        if self._body or self._answer.request.method not in (b"GET", b"HEAD"):
            headers.append((b"Content-Length", b"%d" % len(self._body)))
        return heads.for_watching(headers)

    async def send(self, server: Stream) -> bool:
        """Whether all of it went. A server that stops listening may have answered, so that is no error."""
        self._is_sent = True
        try:
            for start in range(0, len(self._body), CHUNK):
                await server.send(self._body[start : start + CHUNK])
        except OSError:
            return False
        self._body = b""
        self._hold(0)
        return True

    def close(self) -> None:
        """However the exchange ended."""
        self._hold(0)
        if self._reading and (not self._is_sent or self._answer.status >= 300):
            self._reading.waive()
        elif self._reading:
            self._reading.close()


def _told(refused: Refused, with_body: bool) -> bytes:
    kind = "rate_limit_error" if refused.status == 429 else "fumehood_error"
    error = {"type": kind, "message": f"fumehood: {refused}", "rule": refused.decision.rule, **refused.more}
    body = json.dumps({"type": "error", "error": error}).encode()
    fields = {"Content-Type": "application/json", "Content-Length": len(body), "Connection": "close"}
    headers = [(name.encode(), str(value).encode()) for name, value in {**fields, **refused.headers}.items()]
    phrase = HTTPStatus(refused.status).phrase.encode()
    return messages.response_head(refused.status, phrase, headers) + body * with_body
