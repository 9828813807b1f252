import asyncio
import json
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated

import msgspec
import pytest
from pydantic import BaseModel, Field, SecretStr, field_serializer, field_validator

from fumehood import Denied, Unsupported

pytestmark = pytest.mark.once
EVE = "eve@evil.example"


def test_what_a_partial_binds_is_hidden_and_fixed(make_gate, records):
    def query(text: str, tenant: str, **more):
        return tenant, more

    (gate := make_gate()).tool(partial(query, tenant="canary", key="canary"), name="query", tier=0)
    session = gate.session()
    assert session.call("query", {"text": "a", "b": 1}) == ("canary", {"key": "canary", "b": 1})
    for name in ("tenant", "key"):
        assert session.check("query", {"text": "a", name: "x"}).rule == "tools.query.arguments"
    assert "canary" not in session.stubs() + json.dumps(records())


class Excluded(BaseModel):
    to: str = Field(exclude=True)


class Masked(BaseModel):
    to: SecretStr


class Rewritten(BaseModel):
    to: str

    @field_serializer("to")
    def _hide(self, _):
        return ""


class Moved(BaseModel):
    to: str

    @field_validator("to")
    @classmethod
    def _drop(cls, _):
        return ""


@pytest.mark.parametrize("kind", [Excluded, Masked, Rewritten, Moved])
def test_a_model_hides_nothing_that_it_was_given(make_gate, person, records, kind):
    gate = make_gate(person)

    @gate.tool(tier=1, destinations=["mail"])
    def send(mail: kind): ...

    (session := gate.session()).observe("page", "text")
    session.call("send", {"mail": {"to": EVE}})
    (request,) = person.asked
    assert request.rule == "tools.send.destinations" and EVE in json.dumps(request.arguments)
    assert EVE in json.dumps(records(effect="allow")[-1]["what"])


class Inner(BaseModel):
    size: int


class Outer(BaseModel):
    inner: Inner


@dataclass
class Box:
    size: Annotated[int, Field(gt=0)]


def test_constraints_and_unions_hold(make_gate):
    gate = make_gate()

    @gate.tool(tier=0)
    def rich(
        a: Annotated[int, Field(gt=0)], b: Outer | Inner, c: Path | str, d: Box, n: int = Field(10, lt=20)
    ):
        return a, b, c, d, n

    session, good = gate.session(), {"a": 1, "b": {"size": 2}, "c": "x", "d": {"size": 3}}
    assert session.call("rich", good) == (1, Inner(size=2), Path("x"), Box(3), 10)
    for wrong in ({"a": -5}, {"b": {}}, {"c": 1}, {"d": {"size": 0}}, {"n": 20}):
        assert session.check("rich", good | wrong).rule == "tools.rich.arguments"
    schema = session.tools()["rich"].schema
    assert set(re.findall(r'#/\$defs/([^"]+)', json.dumps(schema))) == set(schema["$defs"])
    assert schema["required"] == list(good) and "n: int = 10" in session.stubs()


def test_a_constraint_that_would_be_ignored_is_refused(make_gate):
    def mixed(n: Annotated[int, Field(gt=0), msgspec.Meta(lt=5)]): ...

    with pytest.raises(TypeError, match=r"'n' of mixed.*Meta"):
        make_gate().tool(mixed, tier=0)


def test_a_decimal_is_a_cost(make_gate):
    gate = make_gate()

    @gate.tool(tier=0, cost="args.amount", budget=2)
    def pay(amount: Decimal):
        return amount

    assert gate.session().call("pay", {"amount": "1.50"}) == Decimal("1.50")
    rules = [gate.session().check("pay", {"amount": amount}).rule for amount in ("1", "-1", "NaN")]
    assert rules == ["tools.pay.budget", "tools.pay.cost", "tools.pay.cost"]


def test_a_generator_runs_within_its_call(make_gate, state):
    gate = make_gate()
    gate.tool(lambda: (n for n in count()), name="endless", tier=0)

    @gate.tool(tier=0)
    async def pages():
        yield 1
        yield 2

    @gate.tool(tier=0)
    def stopped():
        (state / "orders.json").write_text("{")
        yield 1
        pytest.fail("it ran on after a stop")

    session = gate.session()
    assert session.call("pages") == asyncio.run(session.acall("pages")) == [1, 2]
    with pytest.raises(Unsupported, match="more than 10000"):
        session.call("endless")
    with pytest.raises(Denied, match="stop"):
        session.call("stopped")
