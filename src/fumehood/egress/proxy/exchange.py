"""HTTP/1 on one connection: each request is judged and recorded before any of it is sent."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

import h11

from fumehood.decision import Decision
from fumehood.egress.proxy import heads, messages
from fumehood.egress.proxy.answer import Answer
from fumehood.egress.proxy.messages import Reader
from fumehood.egress.proxy.pump import pump
from fumehood.egress.proxy.streams import Stream, alongside, stop
from fumehood.egress.proxy.upstream import Unreachable
from fumehood.errors import AuditError, Denied, SandboxError

if TYPE_CHECKING:
    from fumehood.egress.proxy.connection import Connection
    from fumehood.egress.proxy.metered import Metered

LINGER = 2.0
"""Seconds for which a client may go on sending after the last answer, which a reset would destroy."""


class Exchanges:
    def __init__(self, connection: "Connection", client: Stream, tls: bool) -> None:
        self._connection, self._client, self._tls = connection, client, tls
        self._proxy, self._target = connection.proxy, connection.target

    async def run(self) -> None:
        more = bool(await self._client.peek())
        while more:
            more = await self._exchange() and await self._another_comes()
        await self._client.finish()
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER):
                while await self._client.receive():
                    pass

    async def _another_comes(self) -> bool:
        """Wait for as long as both ends do. A server that speaks out of turn is hung up on."""
        server = await self._connection.reach(self._tls)
        request, hang_up = asyncio.create_task(self._client.peek()), asyncio.create_task(server.peek())
        try:
            await asyncio.wait((request, hang_up), return_when=asyncio.FIRST_COMPLETED)
            ended = hang_up.done()
        finally:
            await stop(request, hang_up)
        if ended:
            self._connection.hang_up()
        return bool(self._client.pending)

    async def _exchange(self) -> bool:
        """Whether another may follow."""
        answer = Answer(self._client)
        try:
            return await self._forward(answer)
        except Denied as denied:
            self._connection.note(denied.decision)
            status, text = 403, str(denied)
        except h11.RemoteProtocolError as error:
            status, text = error.error_status_hint, "the request is malformed, too long or cut short"
            self._connection.note(Decision.deny("network.allow", text))
        except AuditError:
            status, text = 502, "the request cannot be recorded in the audit log"
        except Unreachable as error:
            status, text = 502, str(error)
        except OSError:
            status, text = (
                (502, "the connection broke") if answer.request else (408, "no request came in time")
            )
        if answer.begun:
            raise ConnectionResetError
        self._connection.hang_up()
        with_body = not answer.request or answer.request.method != b"HEAD"
        await self._client.send(messages.own_answer(status, text, with_body))
        return False

    async def _forward(self, answer: Answer) -> bool:
        asking = Reader(self._client, h11.SERVER, self._proxy.turns)
        async with asyncio.timeout(self._proxy.patience):
            request = await asking.next()
        assert isinstance(request, h11.Request)
        answer.request, answer.last = request, heads.ends_connection(request)
        if not ((models := self._proxy.models) and await self._connection.leads_to_model()):
            return await self._relay(asking, request, self._judge(request), answer)
        from fumehood.egress.proxy.metered import Metered

        path = self._judge(request, is_metered=True)
        with closing(call := Metered(self._connection, models.accountant, answer)):
            return await call.admit(asking, request) and await self._relay(
                asking, request, path, answer, call
            )

    async def _relay(
        self, asking: Reader, request: h11.Request, path: bytes, answer: Answer, call: "Metered | None" = None
    ) -> bool:
        server = await self._connection.reach(self._tls)
        answering = Reader(server, h11.CLIENT, self._proxy.turns)
        await answering.ask(await self._rewrite(request, path, answer, call))

        sent: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        send = call.send if call else partial(self._send_body, asking, request)
        upload = asyncio.create_task(self._upload(send, server, sent))
        try:
            switched = await alongside(answer.carry(answering), upload)
            if not switched and (answer.last or not await alongside(sent, upload)):
                return False
        finally:
            await stop(upload)
        if switched:
            await self._connection.both_ways(pump(self._client, server), answer.carry_frames(server))
        return not switched

    def _judge(self, request: h11.Request, is_metered: bool = False) -> bytes:
        """The path to send."""
        method, path = request.method.decode(), heads.path_of(request)
        try:
            heads.check(request, self._target, self._connection.ruled or is_metered)
        except Denied as denied:
            decision = denied.decision
        else:
            if not (self._connection.inspected or is_metered):
                return path
            decision, judged = self._proxy.judge.request(self._target, method, path)
            path = judged if decision.effect == "allow" else path
        shown = path.partition(b"?")[0].partition(b"#")[0] if path.startswith(b"/") else b"*"
        self._connection.note(decision, "network.request", method=method[:32], path=shown[:1024].decode())
        if decision.effect != "allow":
            raise Denied(decision)
        return path

    async def _rewrite(
        self, request: h11.Request, path: bytes, answer: Answer, call: "Metered | None"
    ) -> h11.Request:
        target, secrets, registries = self._target, self._proxy.secrets, self._proxy.registries
        headers = heads.outgoing(request, target, self._connection.ruled)
        if registries and self._connection.inspected:
            asked = heads.for_watching(headers)
            headers = registries.authorise(target, path.decode(), asked, request.method, tls=self._tls)
            answer.watch = partial(registries.watch, target, path.decode())
            if not set(headers) <= set(asked):
                answer.hidden.append(self._proxy.credentials)
        if secrets and secrets.covers(target):
            answer.hidden.append(secrets.redactor)
            try:
                headers = await secrets.inject(target, headers) if self._tls else headers
            except SandboxError as error:
                raise Unreachable(str(error)) from None
        if call:
            headers = call.rewrite(headers)
        if answer.hidden:
            headers = heads.for_scrubbing(headers)
        try:
            return h11.Request(method=request.method, target=path, headers=headers)
        except h11.LocalProtocolError:  # Its text quotes the value.
            raise Unreachable("a secret's value cannot be sent in a header") from None

    async def _upload(
        self, send: Callable[[Stream], Awaitable[bool]], server: Stream, sent: "asyncio.Future[bool]"
    ) -> None:
        """Send the body, and then pass on a half-close, by which a server learns that its client has left."""
        sent.set_result(whole := await send(server))
        if not whole or not await self._client.peek():
            await server.finish()

    async def _send_body(self, reader: Reader, request: h11.Request, server: Stream) -> bool:
        if messages.is_chunked(request):
            return await _send_chunks(reader, server)
        reader.release()
        length = messages.length_of(request)
        return not length or await pump(self._client, server, length)


async def _send_chunks(reader: Reader, server: Stream) -> bool:
    """A server that stops listening may have answered, so that is no error."""
    try:
        while isinstance(event := await reader.next(), h11.Data):
            await server.send(messages.chunk(event.data))
        assert isinstance(event, h11.EndOfMessage)
        reader.release()
        await server.send(messages.last_chunk(heads.outgoing_trailers(event.headers.raw_items())))
    except OSError:
        return False
    return True
