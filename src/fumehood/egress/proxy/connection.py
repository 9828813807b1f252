"""One connection, from its first bytes to its end."""

from __future__ import annotations

import asyncio
import ipaddress
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from fumehood.decision import Decision
from fumehood.egress.proxy import opening, scrub
from fumehood.egress.proxy.dial import Dialler, Resolver, Route, system_resolver
from fumehood.egress.proxy.exchange import Exchanges
from fumehood.egress.proxy.heads import is_name_of, refusal
from fumehood.egress.proxy.pump import pump
from fumehood.egress.proxy.streams import Stream, Tls, Turns, Wire, alongside, stop
from fumehood.egress.proxy.upstream import Unreachable
from fumehood.egress.rules import Judge, Target
from fumehood.errors import AuditError, Denied

if TYPE_CHECKING:
    from fumehood.egress.authority import Authority
    from fumehood.egress.models.hosts import Models
    from fumehood.egress.registries import Registries
    from fumehood.egress.secrets import Secrets
    from fumehood.policy import Network

WEB_PORTS = (80, 443)
GRACE = 0.25
"""Seconds to wait for a client that may itself be waiting for the server."""


class Proxy:
    """One sandbox's. `record` audits a decision, and raises if it cannot."""

    def __init__(
        self,
        network: Network,
        judge: Judge,
        secrets: Secrets | None,
        authority: Authority | None,
        registries: Registries | None,
        record: Callable[[str, dict[str, Any], Decision], None],
        *,
        resolver: Resolver = system_resolver,
        patience: float = 30.0,
        models: Models | None = None,
    ) -> None:
        self.network, self.judge, self.record, self.models = network, judge, record, models
        self.secrets, self.authority, self.registries = secrets, authority, registries
        trusted = [
            path for path in (network.ca_file, *(registries.certificates if registries else ())) if path
        ]
        self.turns = Turns()
        self.dialler = Dialler(judge, trusted, resolver, registries.aliases if registries else {}, self.turns)
        self.credentials = scrub.hiding(registries.credentials if registries else ())
        self.patience = patience
        """Seconds for a client's handshake or head. Nothing else of a client's is timed."""

    async def serve(self, client: socket.socket, target: Target) -> None:
        """Carry a connection that `judge.connection` has allowed, and close the socket."""
        await Connection(self, Wire(client), target).run()


class Connection:
    def __init__(self, proxy: Proxy, client: Wire, target: Target) -> None:
        self.proxy, self.target, self._client = proxy, target, client
        self.ruled = proxy.judge.needs_requests(target)
        is_index = bool(proxy.registries and target in proxy.registries.targets)
        self._is_model = bool(proxy.models and proxy.models.names(target))
        self._is_suspect = bool(proxy.models and proxy.models.suspects(target))
        self.inspected = self.ruled or is_index or bool(proxy.secrets and proxy.secrets.covers(target))
        self._is_opened = self.inspected or self._is_model or self._is_suspect
        self.server: Stream | None = None
        self._route: Route | None = None
        self._failure: Denied | Unreachable | None = None
        self._refused = False

    async def run(self) -> None:
        try:
            await self._carry()
            self._client.close()
        except Denied as denied:
            with suppress(AuditError):
                self.note(denied.decision)
        except (OSError, Unreachable, AuditError):
            pass
        finally:
            self._client.reset()
            self.hang_up()

    def note(self, decision: Decision, action: str = "network.connect", **what: str) -> None:
        """A refusal ends the connection, and is recorded once however far it is raised."""
        if not self._refused:
            self._refused = decision.effect != "allow"
            self.proxy.record(action, {"host": self.target.host, "port": self.target.port, **what}, decision)

    async def reach(self, tls: bool = False) -> Stream:
        if self._failure:
            raise self._failure
        if not self.server:
            self._route = self._route or await self.proxy.dialler.route(self.target)
            self.server = await self.proxy.dialler.dial(self._route, tls)
        return self.server

    async def leads_to_model(self) -> bool:
        if self._failure:
            raise self._failure
        if self._is_model or not (self._is_suspect and self.proxy.models):
            return self._is_model
        route = self._route = self._route or await self.proxy.dialler.route(self.target)
        return not route.upstream and self.proxy.models.are_at(route.addresses, self.target.port)

    def hang_up(self) -> None:
        if self.server:
            self.server.close()
        self.server = None

    async def both_ways(self, up: asyncio.Future[bool], down: Awaitable[object]) -> None:
        flows = (up, asyncio.ensure_future(down))
        try:
            await asyncio.gather(*flows)
        finally:
            await stop(*flows)

    async def _carry(self) -> None:
        if self._is_opened or self.proxy.network.require_tls or self.target.port in WEB_PORTS:
            await self._carry_known()
            return
        try:
            server = await self.reach()
        except (Denied, Unreachable) as failure:
            await self._explain(failure)
        else:
            await self._carry_any(server)

    async def _carry_any(self, server: Stream) -> None:
        down = pump(server, self._client)  # The server may speak first.
        try:
            if await alongside(self._judge_any(server), down) != "http":
                await self.both_ways(pump(self._client, server), down)
                return
        finally:
            await stop(down)
        await Exchanges(self, self._client, tls=False).run()

    async def _carry_known(self) -> None:
        """Only TLS or HTTP will do, so nothing is dialled before the client has spoken."""
        async with asyncio.timeout(self.proxy.patience):
            if not await self._client.peek():
                return
            kind = await self._classify()
        if kind == "tls":
            await self._judge_hello()
        elif self.proxy.network.require_tls:
            self._failure = refusal(
                f"the connection to {self.target} does not start with TLS", "network.require_tls"
            )
            self.note(self._failure.decision)
        if kind == "http":
            await Exchanges(self, self._client, tls=False).run()
        elif kind != "tls":
            raise refusal(f"{self.target} takes only HTTP/1 or TLS, and this is neither")
        elif self._is_opened:
            await Exchanges(self, await self._intercept(), tls=True).run()
        else:
            server = await self.reach()
            await self.both_ways(pump(self._client, server), pump(server, self._client))

    async def _explain(self, failure: Denied | Unreachable) -> None:
        """A client that turns out to speak HTTP can be told why. Any other gets a reset."""
        self._failure = failure
        if isinstance(failure, Denied):
            self.note(failure.decision)
        async with asyncio.timeout(GRACE):
            if await self._classify() != "http":
                raise failure
        await Exchanges(self, self._client, tls=False).run()

    async def _classify(self) -> opening.Kind:
        """Read until the first bytes are of a kind, or the client ends. They stay pending."""
        data = b""
        try:
            while more := await self._client.receive():
                data += more
                await self.proxy.turns.take()
                if (kind := opening.classify(data)) != "unsure":
                    return kind
            return "other"
        finally:
            self._client.pending = data + self._client.pending

    async def _judge_any(self, server: Stream) -> opening.Kind:
        """Judge the first bytes where any protocol will do.

        An unfinished line such as "ping" may be a whole message or the start of a request. It cannot be held
        for ever, so it is passed on, and the connection is cut if the line then goes on to be a request.
        """
        passed = b""
        while data := await self._client.peek():
            await self.proxy.turns.take()
            if not passed and opening.promising(data) and opening.classify(data) == "unsure":
                with suppress(TimeoutError):
                    async with asyncio.timeout(GRACE):
                        await self._classify()
                await self.proxy.turns.take()
            kind = opening.classify(passed + self._client.pending)
            if passed and kind in ("http", "tls"):
                raise refusal("the start of a request or handshake came too slowly to be checked")
            if kind == "tls":
                await self._judge_hello()
            if kind != "unsure":
                return kind
            data = await self._client.receive()
            passed += data
            await server.send(data)
        return "other"

    async def _judge_hello(self) -> None:
        hello, read = opening.Hello(), bytearray()
        try:
            async with asyncio.timeout(self.proxy.patience):
                while data := await self._client.receive():
                    read += data
                    await self.proxy.turns.take()
                    if hello.feed(data):
                        break
                else:
                    raise ValueError("it is cut short")
            names = hello.server_names()
        except ValueError as error:
            raise refusal(f"the TLS ClientHello cannot be checked: {error}") from None
        self._client.pending = bytes(read)
        host = self.target.host
        if not all(is_name_of(self.target, name) for name in names):
            raise refusal(f"the TLS server name (SNI) is not {host}, which the connection was made to")
        if not names and self.target.port in WEB_PORTS and not self._is_opened and not _is_address(host):
            raise refusal(f"the TLS handshake has no server name (SNI); it must be {host}")

    async def _intercept(self) -> Tls:
        if not self.proxy.authority:
            raise refusal(f"requests to {self.target.host} must be judged, and its TLS cannot be opened")
        context = self.proxy.authority.context_for(self.target.host)
        context.set_alpn_protocols(["http/1.1"])
        client = Tls(self._client, context)
        async with asyncio.timeout(self.proxy.patience):
            await client.handshake()
        return client


def _is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False
