"""A tenant's model calls. An estimate is charged before a call is sent, and corrected when its answer ends.

So calls that race cannot all slip under a budget, and one whose end we never see is paid for all the same.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from fumehood.decision import Decision
from fumehood.egress.models import Refused, Usage
from fumehood.server.problems import Problem
from fumehood.server.quotas import allowances, books, prices
from fumehood.server.quotas.books import Totals
from fumehood.server.store.scope import Scope

if TYPE_CHECKING:
    from fumehood.server.parts import Server

Settle = Callable[[Usage], None]


class ModelAccount:
    """The proxy calls it on the egress loop, and it does its work on the server's."""

    def __init__(self, server: "Server", tenant: str) -> None:
        self._server, self._tenant, self._loop = server, tenant, asyncio.get_running_loop()
        self._models = server.quotas.plans["free"].models
        self.hosts, self.held = self._models.hosts, 0
        self._settling: set[asyncio.Task[None]] = set()

    async def admit(self, host: str, estimate: Usage) -> Settle:
        admitted = asyncio.run_coroutine_threadsafe(self._admit(host, estimate), self._loop)
        try:
            return await asyncio.shield(asyncio.wrap_future(admitted))
        except Problem as problem:
            more = dict(problem.more)
            rule = str(more.pop("rule", "quotas"))
            decision = Decision.deny(rule, problem.message.removeprefix(f"denied by {rule}: "))
            raise Refused(decision, problem.status, problem.headers, **more) from None
        except asyncio.CancelledError:  # It will never be sent.
            admitted.add_done_callback(lambda done: done.exception() or done.result()(Usage("")))
            raise

    async def settled(self) -> None:
        """Returns once the calls that have ended here are in the books."""
        if self._settling:
            await asyncio.wait(self._settling)

    async def _admit(self, host: str, estimate: Usage) -> Settle:
        quotas, database, tenant = self._server.quotas, self._server.database, self._tenant
        await self.settled()
        name, month = await database.read(
            Scope(tenant), lambda c: (quotas.plan_name(c, tenant), books.this_month(c, tenant))
        )
        plan = quotas.plan(name)

        def afford(spent: float) -> None:
            if (budget := allowances.of_cost(spent, plan.budget)).is_spent:
                raise quotas.refusal(tenant, name, budget)

        afford(month.cost)
        is_taken, calls = await quotas.take(tenant, "model_calls", plan.model_calls)
        if not is_taken:
            raise quotas.refusal(tenant, name, calls)
        cost, now = await asyncio.to_thread(prices.cost_of, self._models, host, estimate), time.time()
        charge = Totals(model_calls=1, estimated_calls=1, cost=cost)
        await database.write(Scope(tenant), lambda c: afford(books.add(c, tenant, now, charge).cost - cost))
        return partial(self._tell, host, now, cost)

    def _tell(self, host: str, moment: float, charged: float, usage: Usage) -> None:
        def begin() -> None:
            self._settling.add(task := self._server.upkeep.aside(self._settle(host, moment, charged, usage)))
            task.add_done_callback(self._settling.discard)

        with suppress(RuntimeError):  # The server has ended.
            self._loop.call_soon_threadsafe(begin)

    async def _settle(self, host: str, moment: float, charged: float, usage: Usage) -> None:
        cost = await asyncio.to_thread(prices.cost_of, self._models, host, usage)
        series = self._server.quotas.metrics.of(self._tenant)
        series.model_calls.labels("estimated" if usage.is_estimate else "reported").inc()
        series.tokens.labels("input").inc(usage.input)
        series.tokens.labels("output").inc(usage.output)
        series.cost.inc(cost)
        change = Totals(
            estimated_calls=usage.is_estimate - 1,
            input_tokens=usage.input,
            output_tokens=usage.output,
            cost=cost - charged,
        )

        def correct(connection: Connection) -> None:
            books.add(connection, self._tenant, moment, change)

        with suppress(Problem):  # With the database down, the estimate stands.
            await self._server.database.write(Scope(self._tenant), correct)
