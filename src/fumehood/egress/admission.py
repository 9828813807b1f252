"""The gate's hold on one sandbox's network: stops, grants, what the session has seen, and a person's answers.

The `Judge` knows the rules, and this tells it which hold just now. Apart from `labels`, all of it belongs to
the egress loop.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple, Protocol

from fumehood.decision import Decision
from fumehood.egress.addresses import off_limits
from fumehood.egress.loans import Loans
from fumehood.egress.rules import Judge, Target
from fumehood.gate.orders import Board, Caller, Lift, Orders
from fumehood.policy import Policy, Rule
from fumehood.policy.hosts import block

MOST_WAITING, MOST_QUESTIONS = 16, 100
_GLANCE = 0.5
_PARTING = 1.0
_LASTING = "The answer holds for this host and port until this sandbox ends"

Relied = Callable[[Target], bool]
Ask = Callable[[Target, Decision, Callable[[], bool]], Future[Decision]]
"""Starts a question, and does not block. The last argument says whether the question has become moot."""


class Seen(Protocol):
    """A session's `Flow`."""

    labels: dict[str, str]

    def mark(self, source: str, labels: tuple[str, ...]) -> None: ...

    def host_objection(self, host: str, policy: Policy) -> Decision | None: ...


class Overseers(NamedTuple):
    board: Board
    caller: Caller
    flow: Seen | None
    ask: Ask | None


class Admission:
    def __init__(
        self, policy: Policy, judge: Judge, overseers: Overseers, changed: Callable[[Relied], None]
    ) -> None:
        """`changed` is called when less may be allowed, with a test for connections that relied on more."""
        self._policy, self._judge, self._changed = policy, judge, changed
        self._board, self._caller, self._flow, self._ask = overseers
        self._lifts: list[Lift] = []
        self._stop: Decision | None = None
        self._is_private = False
        self._answers: dict[Target, Decision] = {}
        self._waiting: dict[Target, asyncio.Event] = {}
        self._unfinished: set[asyncio.Task[None]] = set()
        self._asked = 0
        self._timer: asyncio.TimerHandle | None = None
        self._is_closed = False
        self.labels: frozenset[str] = frozenset()

    @property
    def asks_unlisted(self) -> bool:
        return self._policy.network.ask_unlisted and self._ask is not None

    def catch_up(self) -> None:
        orders = self._board.current()
        self._stop = orders.stopping(self._caller)
        lifts = self._lifts_in(orders)
        is_private = self._flow is not None and "private" in self._flow.labels
        if lifts == self._lifts and is_private == self._is_private:
            return
        if is_private != self._is_private:  # Whoever said yes did not know what could now be sent.
            self._answers = {t: answer for t, answer in self._answers.items() if answer.effect != "allow"}
            self._withdraw(list(self._waiting))
        self._lifts, self._is_private = lifts, is_private
        relied = self._lend()
        self._withdraw([target for target in self._waiting if self.verdict(target).effect != "ask"])
        self._await_expiry()
        self._changed(relied)

    def verdict(self, target: Target) -> Decision:
        """As of the last `catch_up`."""
        if self._stop:
            return self._stop
        decision, answer = self._judge.connection(target), self._answers.get(target)
        if decision.effect == "allow":
            if not (objection := self._objection(target.host)):
                return decision
        elif self._policy.network.ask_unlisted and self._may_be_approved(target):
            also = self._objection(target.host)
            reason = f"{target} is not in network.allow" + (f", and {also.reason}" if also else "")
            objection = Decision("ask", decision.rule, reason if self._ask else decision.reason)
            if answer and answer.effect == "allow":  # It was about private data, while a grant held.
                answer = None
        else:
            return decision
        if answer:
            return answer
        if target not in self._waiting and (why := self._why_not_ask()):
            return Decision.deny(objection.rule, f"{objection.reason}. It needs approval, and {why}")
        return objection

    async def settle(self, target: Target, record: Callable[[Decision], object]) -> Decision:
        """Wait until it is allowed or denied. `record` is given a refusal even if nobody waits by then."""
        self.catch_up()
        while (decision := self.verdict(target)).effect == "ask":
            if not (over := self._waiting.get(target)):
                self._asked += 1
                over = self._waiting[target] = asyncio.Event()
                self._unfinished.add(task := asyncio.create_task(self._put(target, decision, over, record)))
                task.add_done_callback(self._unfinished.discard)
            await over.wait()
            self.catch_up()
        return decision

    def taint(self, source: str) -> None:
        self.labels = frozenset({"untrusted"})
        if self._flow:
            self._flow.mark(source, ("untrusted",))

    async def close(self) -> None:
        """An approver is given a moment to take its question down."""
        self._is_closed = True
        self._await_expiry()
        if self._unfinished:
            for task in (await asyncio.wait(self._unfinished, timeout=_PARTING))[1]:
                task.cancel()

    async def _put(
        self, target: Target, objection: Decision, over: asyncio.Event, record: Callable[[Decision], object]
    ) -> None:
        assert self._ask
        shown = objection._replace(reason=f"{objection.reason}. {_LASTING}")
        answer = Decision.deny(objection.rule, f"{objection.reason}. The question could not be put")
        try:
            with suppress(Exception):
                asked = self._ask(target, shown, lambda: self._is_closed or over.is_set())
                answer = await asyncio.wrap_future(asked)
        finally:
            if not over.is_set():
                self._answers[target] = answer._replace(reason=answer.reason.replace(f". {_LASTING}", ""))
                self._withdraw([target])
                self._lend()
                if answer.effect != "allow":
                    record(self._answers[target])

    def _withdraw(self, targets: list[Target]) -> None:
        for target in targets:
            self._waiting.pop(target).set()

    def _why_not_ask(self) -> str | None:
        if not self._ask:
            return "there is no approver to ask"
        if self._asked >= MOST_QUESTIONS:
            return f"this sandbox has asked {MOST_QUESTIONS} questions, which is the most"
        return f"{MOST_WAITING} questions are waiting already" if len(self._waiting) >= MOST_WAITING else None

    def _may_be_approved(self, target: Target) -> bool:
        return self._judge.is_unlisted(target) and not (block(target.host) and off_limits(target.host))

    def _objection(self, host: str) -> Decision | None:
        if not (self._is_private and self._flow):
            return None
        if self._policy.flow.allowed_hosts and self._judge.names(host, self._policy.unvouched_hosts):
            return None
        if any(lift.rule == f"flow.destinations: {host}" for lift in self._lifts):
            return None
        objection = self._flow.host_objection(host, self._policy)
        return objection and objection._replace(rule=f"{objection.rule}: {host}")

    def _lifts_in(self, orders: Orders) -> list[Lift]:
        return [lift for lift in orders.lifts(self._caller) if lift.rule.startswith(("network.", "flow."))]

    def _lend(self) -> Relied:
        approved = {
            Rule(target.host, ((target.port, target.port),)): answer.reason
            for target, answer in self._answers.items()
            if answer.effect == "allow" and answer.rule == "network.allow"
        }
        return self._judge.lend(
            Loans(self._granted("network.allow"), self._granted("network.deny"), approved)
        )

    def _granted(self, key: str) -> dict[Rule, str]:
        if not self._lifts:
            return {}
        from fumehood.gate.grants import network_rule

        entries = ((lift.rule.partition(": "), lift.id) for lift in self._lifts)
        return {network_rule(key, e[2]): f"lifted by grant {id}" for e, id in entries if e[0] == key}

    def _await_expiry(self) -> None:
        """In glances, since the loop's clock stands still while the machine sleeps."""
        if self._timer:
            self._timer.cancel()
        if self._lifts and not self._is_closed:
            left = min(lift.expires for lift in self._lifts) - time.time()
            self._timer = asyncio.get_running_loop().call_later(min(left, _GLANCE), self._glance)

    def _glance(self) -> None:
        self.catch_up()
        self._await_expiry()
