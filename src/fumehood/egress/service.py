"""One sandbox's network: what it is given at its start, and the answers to its lookups and connections."""

import asyncio
import os
import resource
import socket
import struct
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from fumehood.decision import Decision
from fumehood.egress import loop, ports
from fumehood.egress.admission import Admission, Overseers, Relied
from fumehood.egress.names import Names
from fumehood.egress.proxy import Proxy
from fumehood.egress.refusals import Record, Refusals
from fumehood.egress.registries import Registries
from fumehood.egress.rules import Judge, Target
from fumehood.egress.secrets import Secrets
from fumehood.errors import AuditError, SandboxError
from fumehood.hostpaths import within
from fumehood.policy import Policy
from fumehood.wire import dns

if TYPE_CHECKING:
    from fumehood.egress.models.hosts import Models

MOST_CONNECTIONS = 2048
BURST, EACH_SECOND = 10_000, 50
_DESCRIPTORS_EACH = 8
"""A connection takes two of the host's descriptors, and one sandbox may have a quarter of them."""


class Doorway(Protocol):
    """What a back end offers. Whatever comes through it is hostile."""

    @property
    def resolver(self) -> socket.socket:
        """The sandbox's DNS queries arrive on it."""

    def open(self, admit: Callable[[str, int], Callable[[socket.socket], None] | None]) -> None:
        """On the running loop: ask `admit` of each address and port, and give its answer the connection."""

    def sockets_inside(self) -> list[socket.socket]:
        """A new TCP socket of each family, on the sandbox's loopback. This blocks.

        One that cannot reach that loopback has, instead, a coroutine `lead_in(visitor, port)`.
        """

    def close(self) -> None: ...


class Egress:
    def __init__(
        self,
        policy: Policy,
        record: Record,
        overseers: Overseers,
        writable: tuple[str, ...],
        workspace: str | None,
        models: "Models | None" = None,
    ) -> None:
        """This blocks, to read the secrets."""
        self._network = network = policy.network
        self._judge = judge = Judge(network)
        self.refusals = Refusals(judge, record)
        self.secrets = Secrets(policy.secrets, writable)
        self._registries = (
            Registries(network.registries, judge, distrusted(writable, workspace))
            if network.registries
            else None
        )
        self.indexes = self._registries.targets if self._registries else frozenset()
        self._authority = None
        rules = (*network.allow, *network.deny)
        is_ruled = any(r.methods or r.paths or r.rate for r in rules)
        if policy.secrets or network.registries or is_ruled or (models and models.within_reach):
            from fumehood.egress.authority import Authority

            self._authority = Authority()
        self._proxy = Proxy(
            network,
            judge,
            self.secrets,
            self._authority,
            self._registries,
            self.refusals.record,
            models=models,
        )
        self.admission = Admission(policy, judge, overseers, self._cut)
        self._names = Names(lambda name: self.refusals.admit_name(name, self.admission.asks_unlisted))
        self._carried: dict[asyncio.Task[Any], tuple[Target, socket.socket]] = {}
        self._cut_off: set[asyncio.Task[Any]] = set()
        self._pid = os.getpid()
        self._tasks: set[asyncio.Task[None]] = set()
        self._most = min(MOST_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // _DESCRIPTORS_EACH)
        self._turns, self._counted = float(BURST), time.monotonic()
        self._doorway: Doorway | None = None
        self._listeners: dict[socket.socket, int] = {}
        self.ports: dict[int, int] = {}

    def furnish(
        self, home: str, environment: Mapping[str, str]
    ) -> tuple[tuple[tuple[str, str, bytes], ...], dict[str, str]]:
        """The files for the sandbox's HOME, and its whole environment."""
        variables = {name: value for name, value in environment.items() if name not in self.secrets.variables}
        if self._registries:
            variables |= self._registries.variables
        trusted = [self._network.ca_file, *(self._registries.certificates if self._registries else ())]
        certificates = [_read(path) for path in trusted if path]
        if self._authority:
            certificates.append(self._authority.certificate)
        if not certificates:
            return (), variables | self.secrets.placeholders
        from fumehood.egress.trust import trust

        files, trusting = trust(home, certificates, variables)
        return files, variables | trusting | self.secrets.placeholders

    def open(self, doorway: Doorway) -> None:
        self._doorway = doorway
        for outer, inner in self._network.publish:
            self._listeners[listener := ports.listen(outer)] = inner
            self.ports[inner] = listener.getsockname()[1]
        asyncio.run_coroutine_threadsafe(self._open(doorway), loop.background()).result()

    def close(self) -> None:
        """Returns once every connection has ended."""
        asyncio.run_coroutine_threadsafe(self._close(), loop.background()).result()

    def reconsider(self) -> None:
        """From any thread. Returns once no connection that is no longer allowed can carry another byte."""
        if os.getpid() != self._pid or not self._doorway:
            return
        if not loop.is_current():
            asyncio.run_coroutine_threadsafe(self._reconsider(), loop.background()).result()
            return
        self.admission.catch_up()
        for task in self._cut_off:  # We cannot wait here for them to end.
            with suppress(OSError):
                self._carried[task][1].shutdown(socket.SHUT_RDWR)

    async def _reconsider(self) -> None:
        self.admission.catch_up()
        if self._cut_off:
            await asyncio.wait(self._cut_off)

    def _cut(self, relied: Relied) -> None:
        for task, (target, _) in self._carried.items():
            verdict = self.admission.verdict(target)
            if task not in self._cut_off and (verdict.effect != "allow" or relied(target)):
                self._cut_off.add(task)
                task.cancel()
                why = "the grant that it relied on is over" if verdict.effect == "allow" else verdict.reason
                closed = Decision.deny(verdict.rule, f"the connection to {target} was closed: {why}")
                self._note("network.close", target, closed)

    def _note(self, action: str, target: Target, decision: Decision) -> bool:
        """Whether it is allowed, and the audit log has it."""
        with suppress(AuditError):
            self.refusals.record(action, {"host": target.host, "port": target.port}, decision)
            return decision.effect == "allow"
        return False

    async def _open(self, doorway: Doorway) -> None:
        running = asyncio.get_running_loop()
        running.add_reader(doorway.resolver, self._look_up, doorway.resolver)
        for listener, port in self._listeners.items():
            running.add_reader(listener, self._visit, listener, port, doorway)
        doorway.open(self._admit)

    async def _close(self) -> None:
        running, doorway, self._doorway = asyncio.get_running_loop(), self._doorway, None
        while self._listeners:
            running.remove_reader(listener := self._listeners.popitem()[0])
            listener.close()
        if doorway:
            running.remove_reader(doorway.resolver)
            doorway.close()
        await asyncio.sleep(0)  # A task that has not begun would not close its socket.
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.admission.close()

    def _look_up(self, resolver: socket.socket) -> None:
        with suppress(OSError, AuditError):
            packet, asker = resolver.recvfrom(dns.LARGEST_QUERY)
            self.admission.catch_up()
            if answer := self._names.answer(packet):
                resolver.sendto(answer, asker) if asker else resolver.send(answer)

    def _admit(self, address: str, port: int) -> Callable[[socket.socket], None] | None:
        name = self._names.name_at(address)
        self.admission.catch_up()
        decision = self.admission.verdict(target := Target(name or address, port))
        if decision.effect == "allow" and not name:
            decision = _stricter(decision, self._judge.address(target, address))
        if not self._is_on_record("network.connect", {"host": target.host, "port": port}, decision):
            return None
        if decision.effect == "allow":
            self.admission.taint(f"a connection to {target.host}")
        return partial(self._begin, lambda client: self._carry(client, target, decision))

    async def _carry(self, client: socket.socket, target: Target, admitted: Decision) -> None:
        """It is judged again, since much can change before a connection begins. A question holds it here."""
        note, task = partial(self._note, "network.connect", target), asyncio.current_task()
        assert task
        try:
            decision = await self.admission.settle(target, note)
            if (decision == admitted or note(decision)) and decision.effect == "allow":
                self.admission.taint(f"a connection to {target.host}")
                self._carried[task] = target, client
                await self._proxy.serve(client, target)
        finally:
            self._carried.pop(task, None)
            self._cut_off.discard(task)
            with suppress(OSError), client:  # A reset, unless the proxy has closed it.
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def _visit(self, listener: socket.socket, port: int, doorway: Doorway) -> None:
        with suppress(OSError):
            visitor = listener.accept()[0]
            visitor.setblocking(False)
            if self._is_on_record("network.accept", {"port": port}, Decision.allow("network.publish")):
                self.admission.taint(f"a visitor to port {port}")
                lead_in = getattr(doorway, "lead_in", None) or partial(
                    ports.lead_in, sockets_inside=doorway.sockets_inside
                )
                self._begin(lambda client: lead_in(client, port), visitor)
            else:
                visitor.close()

    def _is_on_record(self, action: str, what: dict[str, object], decision: Decision) -> bool:
        """Whether it may begin and there is room for it. All but a question is put on record."""
        if decision.effect != "deny" and len(self._tasks) >= self._most:
            crowded = f"{self._most} connections are open, which is the most: close some, or raise ulimit -n"
            decision = Decision.deny("network", crowded)
        elif decision.effect != "deny" and not self._has_a_turn():
            hurried = f"it has made over {BURST} connections, and may now make {EACH_SECOND} a second"
            decision = Decision.deny("network", hurried)
        if decision.effect == "ask":
            return True
        try:
            self.refusals.record(action, what, decision)
        except AuditError:
            return False
        return decision.effect == "allow"

    def _has_a_turn(self) -> bool:
        """Each connection is a record, so their rate bounds what a workload can write to the host's disk."""
        now = time.monotonic()
        self._turns, self._counted = min(self._turns + (now - self._counted) * EACH_SECOND, BURST), now
        if has_one := self._turns >= 1:
            self._turns -= 1
        return has_one

    def _begin(
        self, serve: Callable[[socket.socket], Coroutine[Any, Any, None]], client: socket.socket
    ) -> None:
        if len(self._tasks) >= 2 * self._most:  # Admitted long ago, and held back until now.
            client.close()
            return
        self._tasks.add(task := asyncio.create_task(serve(client)))
        task.add_done_callback(self._tasks.discard)


def distrusted(writable: tuple[str, ...], workspace: str | None) -> list[str]:
    """Where no tool's settings are taken from. A grant of the whole home does not disown the user's."""
    home = os.path.realpath(os.path.expanduser("~"))
    return [*(folder for folder in writable if not within(home, folder)), *filter(None, [workspace])]


def _stricter(first: Decision, second: Decision) -> Decision:
    return second if first.effect == "allow" != second.effect else first


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise SandboxError(f"cannot read the certificates in {path}: {error.strerror}") from None
