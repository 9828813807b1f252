import asyncio

import pytest

from fumehood.server import fairness
from fumehood.server.fairness import TURNS_ALONE, Fairness

pytestmark = pytest.mark.asyncio


class Calls:
    """Each lasts until it is ended."""

    def __init__(self):
        self._fairness, self.begun, self.tasks = Fairness(), [], {}

    async def make(self, *names):
        async def call(name):
            await self._fairness.turn(name[0])
            self.begun.append(name)
            await asyncio.Event().wait()

        self.tasks |= {name: asyncio.create_task(call(name)) for name in names}
        await asyncio.sleep(0.02)

    async def end(self, *names):
        for name in names:
            self.tasks.pop(name).cancel()
        await asyncio.sleep(0.02)

    async def reach(self, name):
        async with asyncio.timeout(20):
            while name not in self.begun:
                await asyncio.sleep(0.01)


BURST = [f"a{number}" for number in range(10)]


async def test_a_quiet_tenant_passes_a_burst_which_then_goes_one_at_a_time(monkeypatch):
    monkeypatch.setattr(fairness, "_TURN", 600)
    monkeypatch.setattr(fairness, "_COMPANY", 600)
    await (calls := Calls()).make(*BURST)
    assert calls.begun == BURST[:TURNS_ALONE]
    await calls.make("b")
    await calls.end(*BURST[:TURNS_ALONE], BURST[TURNS_ALONE])  # The last of them gives up in the queue.
    assert calls.begun[TURNS_ALONE:] == ["b"]
    await calls.end("b")
    await calls.reach(following := BURST[TURNS_ALONE + 1])
    assert calls.begun[TURNS_ALONE:] == ["b", following]
    await calls.end(*calls.tasks)


async def test_calls_that_last_hold_nobody_up():
    await (calls := Calls()).make("b", *BURST)
    await calls.reach(BURST[-1])
    assert calls.begun == ["b", *BURST]
    await calls.end(*calls.tasks)
