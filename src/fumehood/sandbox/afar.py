"""A sandbox on a server. Its actions pass our gate as ever, and then the server's, which answers in remarks.

The server keeps the network, so the session's labels travel with the frames in both directions.
"""

import errno
import signal
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec
from msgspec.structs import asdict, replace

from fumehood import wire
from fumehood.backends.choice import Choice, choose
from fumehood.backends.interface import Backend
from fumehood.backends.plan import HOME, Plan, wants_network
from fumehood.backends.remote import messages, wish
from fumehood.backends.remote.backend import Remote
from fumehood.backends.standin.remarks import Remarks, Ruling
from fumehood.decision import Decision
from fumehood.errors import SandboxError
from fumehood.escape import printable
from fumehood.gate.actions import Action
from fumehood.gate.signature import Function
from fumehood.gate.stubs import Stubs
from fumehood.policy import Policy, narrowing
from fumehood.sandbox.core import Core, PathLike
from fumehood.sandbox.execution import CEILING, Execution
from fumehood.sandbox.link import Channel, Link
from fumehood.sandbox.notebooks import served
from fumehood.sandbox.offers import Offers
from fumehood.sandbox.results import Result
from fumehood.sandbox.steps import Steps, Until

if TYPE_CHECKING:
    from fumehood.backends.remote.call import Call

T = TypeVar("T")
_LEAST_EXCUSE, _CROWD = 1.0, 48
_decode_remarks = msgspec.json.Decoder(Remarks).decode


class _Channel(Channel):
    remarks: Remarks | None = None
    is_lasting = False

    def receive(self, kind: int, body: bytes) -> None:
        if kind == wire.CONTROL:
            self.remarks = _decode_remarks(body)
            return
        super().receive(kind, body)
        if self.ending and self.remarks and self.remarks.errno in errno.errorcode.values():
            self.ending = replace(self.ending, errno=getattr(errno, self.remarks.errno or ""))

    def control(self, **order: Any) -> None:
        """Each system numbers its signals in its own way."""
        if (number := order.get("signal", 0)) in [*signal.Signals]:
            order["signal"] = signal.Signals(number).name
        self.is_lasting &= "stop" not in order
        super().control(**order)


class _Link(Link):
    channel_type = _Channel


class _Offers(Offers):
    def current(self, language: str) -> Any:
        """The server makes each language's offer from this, together with its own tools."""
        functions = self.session._functions()
        if not (made := self._made.get("")) or made[0] != functions:
            made = self._made[""] = functions, msgspec.json.encode(_described(functions)).decode()
        return made[1]


class Afar(Core):
    is_afar = True
    _call: "Call | None" = None

    def __init__(self, policy: Policy | PathLike | None, *others: Any) -> None:
        super().__init__(policy, *others)
        self.link = _Link()
        self._narrows = bool(policy or self.session) or self.policy is not Policy.preset("standard")
        self._flags: list[Decision] = []
        if self.session:
            self.notebooks.offers = _Offers(self.session, self.policy)

    def start(self) -> None:
        try:
            super().start()
        except BaseException:
            if self._call and not self.started:
                self._call.close()
            raise

    def _make_plan(self) -> Plan:
        policy = self.policy
        return Plan(HOME, (), policy.limits, policy.files.exec_tmp, (), networked=wants_network(policy))

    def _choose(self) -> Choice:
        wish.refuse_host(self.policy, self._named_workspace, self._preload)
        hello = messages.Hello(wish.wish(self.policy) if self._narrows else None, {"remote": self.id})
        self._call = call = cast(Remote, self._backend)._dial(hello)
        if self.session:
            call.flow = self.session._flow
        return choose(call, self.plan)

    def _launch(self, backend: Backend, networked: bool) -> None:
        assert self._call
        theirs = self._call.terms.limits
        if not all(
            amount is None or 0 < amount < 1e18 for amount in asdict(replace(theirs, hard=True)).values()
        ):
            raise SandboxError("the server named a limit that makes no sense")
        theirs = replace(theirs, output=theirs.output and min(theirs.output, CEILING))
        limits = narrowing.limits(self.policy.limits, theirs) if self._narrows else theirs
        self.policy = replace(self.policy, limits=limits)
        self.instance = backend.start(self.plan)

    @property
    def labels(self) -> frozenset[str]:
        return self._labels.union(self._call.flow.labels if self._call else ())

    def scrubbed(self, result: T) -> T:
        if isinstance(result, Result):
            flags, self._flags = self._flags, []
            result = replace(result, flags=flags, labels=self.labels)
        return super().scrubbed(result)

    def failure(self) -> SandboxError:
        ours = super().failure()
        if not self._call or str(ours) != "the sandbox has ended":
            return ours
        return SandboxError(printable(self._call.farewell.message))

    def observe(self, execution: Execution, request: dict[str, Any], is_live: bool) -> None:
        """With nobody listening, the server sends what its filters have left of the whole result."""
        request["live"] = is_live
        execution.excused = self._waited()

    def admit(self, action: Action) -> Steps[int]:
        """The server takes only so many at once. A tool's action never waits: a cell is waiting for it."""
        while self._is_crowded() and not self.link.failure and not served.get():
            yield Until(lambda: not self._is_crowded())
        if self.expired:
            raise self.failure()
        return (yield from super().admit(action))

    def _is_crowded(self) -> bool:
        channels = cast("dict[int, _Channel]", self.link.channels)
        return len(channels) >= _CROWD and not all(each.is_lasting for each in channels.values())

    def await_start(self, channel: Channel) -> Steps[None]:
        cast(_Channel, channel).is_lasting = True
        try:
            yield Until(lambda: cast(_Channel, channel).remarks or channel.ending)
        except BaseException:
            channel.abandon()
            raise
        if not cast(_Channel, channel).remarks and not channel.ending:
            raise self.failure()
        self.remarks(channel)

    def excuse(self, execution: Execution) -> float:
        earlier, execution.excused = execution.excused, self._waited()
        return max(execution.excused - earlier, _LEAST_EXCUSE) if execution.excused > earlier else 0.0

    def remarks(self, channel: Channel) -> Remarks:
        remarks = cast(_Channel, channel).remarks or Remarks()
        if remarks.refusal:
            raise remarks.refusal.error()
        return remarks

    def heed(self, execution: Execution) -> None:
        remarks = self.remarks(execution.channel)
        execution.limit = execution.limit or remarks.limit
        execution.truncated |= remarks.truncated
        execution.denials = [Decision("deny", *each) for each in _shown(remarks.denials)]
        self._flags = [Decision("allow", *each) for each in _shown(remarks.flags)]

    def _waited(self) -> float:
        return self._call.waited() if self._call else 0.0


def _shown(rulings: Iterable[Ruling]) -> Iterable[Ruling]:
    return ((printable(rule), printable(reason)) for rule, reason in rulings)


def _described(functions: dict[str, Function]) -> messages.Offer:
    stubs = Stubs(functions, "python")
    tools = (
        messages.Tool(
            name,
            function.about,
            stubs.declarations[name],
            tuple(function.positional),
            tuple(function.names_if_closed),
            tuple(each for each in function.signature.parameters if function.wants_text(each, "1")),
        )
        for name, function in functions.items()
    )
    return messages.Offer(tuple(tools), tuple(stubs.types), stubs.preamble() if stubs.types else "")
