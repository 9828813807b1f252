"""Reach a target: resolve once, judge each address, and dial one that was judged."""

import asyncio
import functools
import ipaddress
import os
import socket
import ssl
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import h11

from fumehood.egress.proxy.messages import Reader
from fumehood.egress.proxy.streams import Stream, Tls, Turns, Wire
from fumehood.egress.proxy.upstream import Unreachable, Upstream, read_settings, upstream_for
from fumehood.egress.rules import Judge, Target
from fumehood.errors import Denied

Resolver = Callable[[str], Sequence[str]]
"""From a name to its addresses. It may block, and raises OSError if there are none."""

PATIENCE = 30.0
"""Seconds to wait for a resolver thread, again to resolve a name, and again to connect and shake hands."""
SHORT_PATIENCE = 3.0
"""Seconds for a step that has an alternative: the next address, or the upstream proxy's own resolver."""


def system_resolver(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)]


class _Unresolved(Unreachable):
    """A lookup ran, and gave no address in time."""


class Route(NamedTuple):
    target: Target
    addresses: Sequence[str]
    """The target's, admitted; or the upstream proxy's."""
    upstream: Upstream | None = None


class Dialler:
    def __init__(
        self,
        judge: Judge,
        ca_files: Sequence[str],
        resolver: Resolver,
        aliases: Mapping[str, str],
        turns: Turns,
    ) -> None:
        """`aliases` holds made-up names for the host's loopback, and what each stands for."""
        self._judge, self._ca_files, self._resolver, self._aliases = judge, ca_files, resolver, aliases
        self._settings, self._turns = read_settings(os.environ), turns
        # The sandbox's own, so that its slow lookups delay no other. Threads start on demand and go with it.
        self._threads = ThreadPoolExecutor(4, "fumehood-resolver")
        self._trust: ssl.SSLContext | None = None

    async def route(self, target: Target) -> Route:
        if real := self._aliases.get(target.host):
            return Route(target, self._admit(target, await self._resolve(real, PATIENCE)))
        if pinned := self._judge.pinned(target.host):
            return Route(target, self._admit(target, [pinned]))
        if not (upstream := upstream_for(target, self._settings)):
            return Route(target, self._admit(target, await self._resolve(target.host, PATIENCE)))
        with suppress(_Unresolved):  # On many such networks only the proxy can resolve outside names.
            for address in await self._resolve(target.host, SHORT_PATIENCE):
                self._admit(target, [address])  # The proxy may pick any, so each must pass.
        return Route(target, await self._resolve(upstream.host, PATIENCE), upstream)

    def _admit(self, target: Target, addresses: Sequence[str]) -> list[str]:
        verdicts = {address: self._judge.address(target, address) for address in addresses}
        if admitted := [address for address, verdict in verdicts.items() if verdict.effect == "allow"]:
            return admitted
        raise Denied(verdicts[addresses[0]])

    async def _resolve(self, host: str, patience: float) -> Sequence[str]:
        with suppress(ValueError):
            return [str(ipaddress.ip_address(host))]
        loop, begun = asyncio.get_running_loop(), asyncio.Event()

        def look_up() -> Sequence[str]:
            loop.call_soon_threadsafe(begun.set)
            return self._resolver(host)

        lookup = self._threads.submit(look_up)
        try:
            async with asyncio.timeout(PATIENCE):  # The workload can fill the queue, so this is timed apart.
                await begun.wait()
            async with asyncio.timeout(patience):
                found = await asyncio.wrap_future(lookup)
        except OSError as error:
            if not begun.is_set():
                raise Unreachable(f"cannot resolve {host}: the sandbox has too many slow lookups") from None
            raise _Unresolved(f"cannot resolve {host}: {_cause(error)}") from None
        finally:
            lookup.cancel()
        if not found:
            raise _Unresolved(f"cannot resolve {host}: it has no address")
        return found

    async def dial(self, route: Route, tls: bool) -> Stream:
        """With `tls`, the server has proved that it is the target."""
        target, upstream = route.target, route.upstream
        wire = None
        try:
            async with asyncio.timeout(PATIENCE):
                wire = await _connect_to_any(route.addresses, (upstream or target).port)
                stream: Stream = wire
                if upstream:
                    stream = await self._secure(wire, upstream.host) if upstream.tls else wire
                    await _ask_for_tunnel(stream, target, upstream, self._turns)
                wire.meter = functools.partial(self._spend, target)
                return (
                    await self._secure(stream, self._aliases.get(target.host, target.host)) if tls else stream
                )
        except BaseException as error:
            if wire:
                wire.close()
            if not isinstance(error, OSError):
                raise
            way = " through the host's proxy" if upstream else ""
            raise Unreachable(f"cannot reach {target}{way}: {_cause(error)}") from None

    def _spend(self, target: Target, count: int) -> None:
        if count and (refusal := self._judge.spend(target, count)):
            raise Denied(refusal)

    async def _secure(self, stream: Stream, name: str) -> Tls:
        if self._trust is None:
            self._trust = await asyncio.wrap_future(self._threads.submit(_trust, self._ca_files))
        secured = Tls(stream, self._trust, name)
        await secured.handshake()
        return secured


async def _connect_to_any(addresses: Sequence[str], port: int) -> Wire:
    # Each family's first address goes early, so that a dead IPv6 route costs one wait.
    first = {":" in address: address for address in reversed(addresses)}
    *others, last = sorted(addresses, key=lambda address: address not in first.values())
    for address in others:
        with suppress(OSError):
            async with asyncio.timeout(SHORT_PATIENCE):
                return await _connect(address, port)
    return await _connect(last, port)


async def _connect(address: str, port: int) -> Wire:
    wire = Wire(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET))
    try:
        wire.socket.setblocking(False)
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # Nothing else ends a dead one.
        await wire.loop.sock_connect(wire.socket, (address, port))
    except BaseException:
        wire.close()
        raise
    return wire


async def _ask_for_tunnel(stream: Stream, target: Target, upstream: Upstream, turns: Turns) -> None:
    reader, place = Reader(stream, h11.CLIENT, turns), str(target).encode()
    await reader.ask(
        h11.Request(method=b"CONNECT", target=place, headers=[(b"Host", place), *upstream.headers])
    )
    try:
        while isinstance(answer := await reader.next(), h11.InformationalResponse):
            pass
    except h11.ProtocolError:
        answer = None
    if not isinstance(answer, h11.Response):
        raise ConnectionError("it gave no valid answer")
    if answer.status_code >= 300:
        raise ConnectionError(f"it answered {answer.status_code}")
    reader.release()


def _trust(ca_files: Sequence[str]) -> ssl.SSLContext:
    extra = "\n".join(Path(path).read_text("ascii", "ignore") for path in ca_files)
    return _context(extra, ssl.get_default_verify_paths())


@functools.lru_cache(8)
def _context(extra: str | None, system: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    """Loading the system's trust is slow, so sandboxes that trust the same share it."""
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    if extra:
        context.load_verify_locations(cadata=extra)
    return context


def _cause(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); network.ca_file adds a private CA"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason})"
    if error.errno and not isinstance(error, socket.gaierror):
        return os.strerror(error.errno)
    return error.strerror or str(error) or "timed out"
