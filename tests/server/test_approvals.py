"""Questions that no request can time: those that meet a stop, and those that fill the room."""

import asyncio
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from server.dashboards import held

from fumehood.gate.asking import Request, Silence
from fumehood.server import approvals
from fumehood.server.store.database import Database
from fumehood.server.store.scope import Scope
from fumehood.server.store.tables import tenants

ACME = Scope("acme")


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    with closing(Database(None)) as database:
        with database.transaction(ACME) as connection:
            connection.execute(tenants.insert().values(tenant="acme", plan="free", created=0))
        yield database


@pytest.fixture
def desk(database):
    return approvals.Approvals(SimpleNamespace(id="us", database=database, upkeep=SimpleNamespace(soon=bool)))


def request(text=""):
    return Request("tool", {"text": text}, "rule", "reason", "acme", "session", expires=time.time() + 600)


def stop(database):
    with database.transaction(ACME) as connection:
        connection.execute(tenants.update().values(stopped="Ada ordered a stop"))


def test_a_call_that_was_admitted_before_a_stop_asks_nothing_after_it(desk, database):
    stop(database)
    with pytest.raises(Silence, match="Ada ordered a stop"):
        asyncio.run(asyncio.wait_for(desk.ask("acme", request()), 20))
    assert asyncio.run(desk.listed(ACME, None)) == []


def test_a_webhooks_yes_counts_for_nothing_after_a_stop(desk, database):
    assert desk.unless_stopped("acme", lambda _: True)(request()) is True
    with pytest.raises(Silence, match="Ada ordered a stop"):
        desk.unless_stopped("acme", lambda _: stop(database) or True)(request())


def test_what_waits_and_what_is_listed_are_bounded_in_bytes(desk, database, monkeypatch):
    monkeypatch.setattr(approvals, "_ROOM", 5000)

    async def fill():
        asking = [asyncio.create_task(desk.ask("acme", request("a" * 1000))) for _ in range(3)]
        (refused,), _ = await asyncio.wait(asking, return_when=asyncio.FIRST_COMPLETED, timeout=20)
        assert "no room" in str(refused.exception()) and len(await desk.listed(ACME)) == 2
        await database.change(ACME, approvals.withdrawal())
        assert (
            sum("withdrawn" in str(each) for each in await asyncio.gather(*asking, return_exceptions=True))
            == 2
        )

    for _ in range(2):
        asyncio.run(fill())
    assert len(asyncio.run(desk.listed(ACME, "withdrawn"))) == 2


@pytest.mark.parametrize("stores", ["embedded"])
def test_a_held_call_ends_with_its_key(join):
    member = join({"tools": {"storage_put": {"tier": 3}}})
    id, outcome = held(member, "/v1/tools/storage_put", json={"key": "k", "data": "x"})
    for key in member.admin.get("/v1/keys").json():
        if key["role"] == "agent":
            member.admin.delete(f"/v1/keys/{key['id']}")
    assert outcome.result(60).status_code == 401
    assert member.approver.post(f"/v1/approvals/{id}/approve").status_code == 409
