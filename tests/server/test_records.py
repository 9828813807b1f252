"""The check of the database's copy, without a server."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest

from fumehood.audit.trail import Trail
from fumehood.decision import Decision
from fumehood.policy import Policy
from fumehood.server import records
from fumehood.server.store import tables
from fumehood.server.store.database import Database
from fumehood.server.store.scope import EVERYONE


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    Trail(Policy.preset("standard"), tenant="acme", task="one").decision("run", {}, Decision.allow("rule"))
    with closing(Database(None)) as database:
        yield database


@pytest.mark.parametrize("column", ["tenant", "task", "line"])
def test_a_copy_that_was_edited_is_found_out(database, column):
    async def check():
        copy = records.Records(database)
        assert (await copy._check()).is_whole
        await database.change(EVERYONE, tables.records.update().values({column: "other"}))
        assert await copy.chain() == (False, "the database's copy differs from the log")

    asyncio.run(check())


def test_checks_take_a_tenth_of_the_time_however_often_they_are_asked_for(database, monkeypatch):
    copy, clock = records.Records(database), SimpleNamespace(now=0.0, spent=0.0)

    async def check():
        clock.now, clock.spent = clock.now + 0.5, clock.spent + 0.5
        return records.Chain(True, "")

    async def pester():
        while clock.now < 1000:
            await copy.chain()
            clock.now += 0.1

    monkeypatch.setattr(records, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(copy, "_check", check)
    asyncio.run(pester())
    assert 95 < clock.spent < 105
