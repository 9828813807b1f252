"""Carry a server's answer to the client: scrubbed if it may hold a secret, and shown to any watcher."""

from collections.abc import Callable
from typing import Protocol

import h11

from fumehood.egress.proxy import messages, scrub
from fumehood.egress.proxy.messages import Headers, Reader, Response, tokens, without
from fumehood.egress.proxy.pump import pump
from fumehood.egress.proxy.streams import Stream
from fumehood.egress.proxy.upstream import Unreachable

_CHUNKED = (b"Transfer-Encoding", b"chunked")


class Watcher(Protocol):
    def feed(self, data: bytes, /) -> None: ...
    def finish(self) -> None: ...


class Answer:
    def __init__(self, client: Stream) -> None:
        self._client = client
        self.request: h11.Request | None = None
        self.last = False
        """No request may follow this one."""
        self.begun = False
        """It is too late for an answer of our own."""
        self.status = 0
        self.hidden: list[scrub.NewRedactor] = []
        self.watch: Callable[[int, Headers], Watcher | None] = lambda status, headers: None

    async def carry(self, reader: Reader) -> bool:
        """Whether the connection has become a WebSocket."""
        assert self.request
        try:
            while isinstance(head := await reader.next(), h11.InformationalResponse):
                if head.status_code == 101:
                    return await self._switch(reader, head)
                if self.request.http_version == b"1.1":
                    await self._send_head(head, head.headers.raw_items())
            assert isinstance(head, h11.Response)
            await self._carry_final(reader, head, self.request)
        except h11.ProtocolError:  # Its text quotes the server, unscrubbed.
            raise Unreachable("the server closed the connection or sent malformed or overlong HTTP") from None
        return False

    async def _switch(self, reader: Reader, head: Response) -> bool:
        if tokens(head.headers, b"upgrade") != [b"websocket"]:
            raise Unreachable("the server switched to a protocol that was not asked for")
        reader.release()
        await self._send_head(head, head.headers.raw_items())
        return True

    async def _send_head(self, head: Response, headers: Headers, own: Headers | None = None) -> None:
        reason = head.reason
        if self.hidden:
            scrubber = scrub.Scrubber(self.hidden)
            reason, headers = scrubber.flush(reason), scrubber.headers(headers)
        self.begun = head.status_code >= 200 or head.status_code == 101
        await self._client.send(messages.response_head(head.status_code, reason, headers + (own or [])))

    async def _carry_final(self, reader: Reader, head: h11.Response, request: h11.Request) -> None:
        headers, self.status = head.headers.raw_items(), head.status_code
        length, came_chunked = messages.length_of(head), messages.is_chunked(head)
        empty = request.method == b"HEAD" or head.status_code in (204, 304) or length == 0
        self.last |= messages.is_last(head) or not (empty or came_chunked or length)
        own = [(b"Connection", b"close")] if self.last else []
        headers = without(headers, b"connection", b"keep-alive") if self.last else headers
        if empty:
            reader.release()
            return await self._send_head(head, headers, own)

        decoder = scrub.Decoder(headers)
        watcher = self.watch(head.status_code, headers) if decoder.understood else None
        if self.hidden and not decoder.understood:
            raise Unreachable("the server's answer has a Content-Encoding that cannot be checked for secrets")
        chunked = bool(came_chunked or self.hidden) and request.http_version == b"1.1"
        if came_chunked or self.hidden:
            headers = without(headers, b"content-length", b"transfer-encoding")
        if self.hidden:
            headers = without(headers, b"content-encoding", b"accept-ranges")
        await self._send_head(head, headers, [*own, _CHUNKED] if chunked else own)
        if came_chunked or self.hidden or watcher:
            await self._carry_body(reader, length, chunked, decoder, watcher)
            return reader.release()
        reader.release()
        if not await pump(reader.stream, self._client, length):
            raise ConnectionResetError
        return None

    async def _carry_body(
        self, reader: Reader, left: int | None, chunked: bool, decoder: scrub.Decoder, watcher: Watcher | None
    ) -> None:
        scrubber = scrub.Scrubber(self.hidden) if self.hidden else None
        frame: Callable[[bytes], bytes] = messages.chunk if chunked else bytes
        ending = b""
        while isinstance(event := await reader.next(), h11.Data):
            data = bytes(event.data)
            for piece in decoder.feed(data) if scrubber or watcher else ():
                if watcher:
                    watcher.feed(piece)
                await self._client.send(frame(scrubber.feed(piece)) if scrubber else b"")
            left = None if left is None else left - len(data)
            if not scrubber and left == 0:  # These bytes are the end, which the watcher must see first.
                ending = data
            elif not scrubber:
                await self._client.send(frame(data))
        assert isinstance(event, h11.EndOfMessage)
        trailers = event.headers.raw_items()
        if watcher:
            watcher.finish()
        if scrubber:
            decoder.finish()
            ending, trailers = frame(scrubber.flush()), scrubber.headers(trailers)
        await self._client.send(ending + messages.last_chunk(trailers) if chunked else ending)

    async def carry_frames(self, server: Stream) -> None:
        if not self.hidden:
            await pump(server, self._client, None)
            return
        frames = scrub.Frames(self.hidden)
        while data := await server.receive():
            for start in range(0, len(data), 4096):  # Tiny frames are slow, and others need the loop.
                await self._client.send(frames.feed(data[start : start + 4096]))
        await self._client.finish()
