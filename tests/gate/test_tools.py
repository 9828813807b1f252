import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pydantic
import pytest

from fumehood import Denied, Gate, Policy, PolicyError, Session, Unsupported
from fumehood.gate.meter import Charge, Meter

pytestmark = pytest.mark.once


def echo(text: str = "") -> str:
    """Say it again."""
    return text


def pay(amount: float, to: str = "shop") -> float:
    return amount


def refusal(session, name, arguments=None):
    with pytest.raises(Denied) as raised:
        session.call(name, arguments)
    return raised.value.decision


@pytest.mark.promise("GATE-1")
def test_an_undeclared_tool_is_denied(make_gate):
    gate = make_gate(tools={"listed": {"tier": 0}})
    for name in ("listed", "tierless"):
        gate.tool(echo, name=name)
    session = gate.session()
    assert session.call("listed", {"text": "hi"}) == "hi"
    assert "not declared" in refusal(session, "unknown").reason
    assert "no tier" in refusal(session, "tierless").reason
    assert list(session.tools()) == ["listed"]


def test_the_policy_beats_the_decorator_key_by_key(make_gate):
    gate = make_gate(tools={"echo": {"tier": 3}})
    gate.tool(tier=0, when="args.text != 'no'")(echo)
    session = gate.session()
    assert session.check("echo", {"text": "yes"})[:2] == ("ask", "tools.echo.tier")
    assert session.check("echo", {"text": "no"})[:2] == ("deny", "tools.echo.when")


def test_sync_and_async_tools_run_from_both_kinds_of_caller(make_gate):
    gate, together = make_gate(), threading.Barrier(2)
    gate.tool(echo, tier=0)
    gate.tool(lambda: together.wait(20), name="meet", tier=0)

    @gate.tool(tier=0)
    async def later(text: str):
        await asyncio.sleep(0)
        return text

    session = gate.session()

    async def main():
        assert sorted(await asyncio.gather(session.acall("meet"), session.acall("meet"))) == [0, 1]
        return [await session.acall("later", {"text": "a"}), session.call("later", {"text": "b"})]

    assert [*asyncio.run(main()), session.call("later", {"text": "c"})] == ["a", "b", "c"]


@dataclass
class Box:
    size: int


class Model(pydantic.BaseModel):
    size: int = 1


def test_arguments_become_what_the_signature_names(make_gate):
    gate = make_gate()

    @gate.tool(tier=0, when="args.box.size == 2 && args.model.size == 1 && args.mode == 'a'")
    def rich(first: int, /, box: Box, model: Model, day: date, path: Path, mode: Literal["a", "b"] = "a"):
        return first, box, model, day, path

    arguments = {"first": 1, "box": {"size": 2}, "model": {}, "day": "2026-01-02", "path": "a/b"}
    assert gate.session().call("rich", arguments) == (1, Box(2), Model(), date(2026, 1, 2), Path("a/b"))
    assert gate.session().tools()["rich"].schema["required"] == list(arguments)
    for wrong in ({"mode": "c"}, {"box": {"size": "2"}}, {"model": {"size": "x"}}, {"first": True}):
        assert repr(*wrong) in refusal(gate.session(), "rich", arguments | wrong).reason


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "'amount' is missing"),
        ({"amount": "5"}, "Expected `float`, got `str`"),
        ({"amount": 1, "extra": 1}, "no argument 'extra'; it takes amount, to"),
        ({"amount": object()}, "not plain data"),
        ({1: 2}, "no argument 1"),
        ("amount=1", "must map names to values"),
    ],
)
def test_bad_arguments_are_denied_with_the_cause(make_gate, records, arguments, cause):
    (gate := make_gate()).tool(pay, tier=0)
    assert cause in refusal(gate.session(), "pay", arguments).reason
    assert records(effect="deny", rule="tools.pay.arguments")


def test_a_tool_is_handed_the_session_and_the_model_cannot_forge_it(make_gate):
    gate = make_gate()

    @gate.tool(tier=0)
    def whoami(me: Session, **rest):
        return me.user

    session = gate.session(user="ada")
    assert session.call("whoami", {"other": 1}) == "ada"
    assert refusal(session, "whoami", {"me": {"user": "root"}}).rule == "tools.whoami.arguments"
    assert session.tools()["whoami"].schema["properties"] == {}


def test_conditions_see_the_session_and_fail_closed(make_gate):
    gate = make_gate()
    gate.tool(pay, tier=0, when="args.amount < 10 && session.user == 'ada' && session.task == 'lunch'")
    gate.tool(echo, tier=0, when="args.absent == 1")
    gate.tool(echo, name="vague", tier=0, when="args.text")
    session = gate.session(user="ada", task="lunch")
    assert session.call("pay", {"amount": 9}) == 9
    for other, amount in ((session, 10), (session, float("nan")), (gate.session("bo", task="lunch"), 1)):
        assert refusal(other, "pay", {"amount": amount}).rule == "tools.pay.when"
    assert "no key 'absent'" in refusal(session, "echo").reason
    assert "neither true nor false" in refusal(session, "vague", {"text": "true"}).reason


@pytest.mark.parametrize("answer", [False, None, "not yours", 1, KeyError("lost")])
def test_a_check_must_say_yes(make_gate, answer):
    async def owns(arguments, session):
        if arguments["text"] == session.user:
            return True
        if isinstance(answer, Exception):
            raise answer
        return answer

    (gate := make_gate()).tool(echo, tier=0, check=owns)
    assert gate.session("ada").call("echo", {"text": "ada"}) == "ada"
    assert refusal(gate.session("bo"), "echo", {"text": "ada"}).rule == "tools.echo.check"


def test_hooks_block_before_and_after(make_gate):
    gate, ran = make_gate(), []
    gate.tool(lambda text: ran.append(text) or text, name="note", tier=0)
    gate.before(
        lambda name, arguments, session: {"early": False, "fine": None, "late": True}[arguments["text"]]
    )
    gate.after(lambda name, arguments, result, session: "too late" if result == "late" else None)
    session = gate.session()
    assert session.call("note", {"text": "fine"}) == "fine"
    rules = [refusal(session, "note", {"text": text}).rule for text in ("early", "raises", "late")]
    assert (rules, ran) == (["before", "before", "after"], ["fine", "late"])


def test_a_rate_is_each_users_across_sessions_and_check_spends_none(make_gate):
    (gate := make_gate()).tool(echo, tier=0, rate="2/hour")
    for _ in range(2):
        assert gate.session("ada").check("echo").effect == "allow"
        gate.session("ada").call("echo")
    assert "try again in" in refusal(gate.session("ada"), "echo").reason
    assert gate.session("bo").call("echo") == ""


def test_concurrent_calls_cannot_overspend(make_gate):
    gate, together = make_gate(), threading.Barrier(8)
    gate.tool(echo, tier=0, rate="3/hour", check=lambda *_: together.wait(20) >= 0)
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(gate.session().call, "echo") for _ in range(8)]
    assert sum(call.exception() is None for call in calls) == 3


def test_budgets_count_cost_for_the_tool_and_for_the_user(make_gate):
    gate = make_gate(users={"budget": 1.3})
    gate.tool(pay, tier=0, budget="0.3/day", cost="args.amount")
    gate.tool(echo, tier=0)
    session = gate.session()
    assert [session.call("pay", {"amount": 0.1}) for _ in range(3)] == [0.1] * 3
    assert refusal(session, "pay", {"amount": 0.01}).rule == "tools.pay.budget"
    for refund in (-5, float("nan")):
        assert refusal(session, "pay", {"amount": refund}).rule == "tools.pay.cost"
    session.call("echo")
    assert refusal(session, "echo").rule == "users.budget"


def test_a_window_slides():
    now = [0.0]
    meter, charge = Meter(lambda: now[0]), Charge("tools.a.rate", "2/min", Decimal(2), 60, Decimal(1))
    for now[0] in (0, 30):
        meter.spend("ada", [charge])
    now[0] = 59
    assert "try again in 1 s" in meter.objection("ada", charge).reason
    now[0] = 60
    assert meter.objection("ada", charge) is None


def test_a_trust_level_narrows_and_never_widens(make_gate):
    gate = make_gate(tools={"echo": {"tier": 0}})
    gate.tool(echo)
    gate.tool(pay, tier=3, when="args.amount < 10")
    gate.tool(echo, name="hidden")
    assert list(gate.session(policy="untrusted").tools()) == ["echo"]
    wishes = {"pay": {"tier": 0, "when": "true", "returns": ["vouches"]}, "hidden": {"tier": 0}}
    greedy = gate.session(policy=Policy.from_dict({"tools": wishes, "approvals": {"tiers": {3: "allow"}}}))
    assert list(greedy.tools()) == ["pay"]
    assert [greedy.check("pay", {"amount": amount}).effect for amount in (1, 10)] == ["ask", "deny"]
    greedy.observe("pay", "text")
    assert greedy.labels == {"untrusted"}
    assert list(greedy.child(policy="trusted").tools()) == ["pay"]


def test_a_tool_that_the_caller_runs(make_gate, records):
    session = make_gate(tools={"search": {"tier": 0, "rate": "1/hour"}}).session("ada", task="t")
    with pytest.raises(Unsupported, match="authorize"):
        session.call("search")
    assert session.authorize("search", {"for": "x" * 5000}).effect == "allow"
    assert session.check("search").rule == "tools.search.rate"
    (record,) = records(action="tool", user="ada", session=session.id, task="t")
    assert set(record["what"]["arguments"]["for"]) == {"start", "sha256"}


def test_what_a_tool_raises_is_raised_recorded_and_untrusted(make_gate, records):
    (gate := make_gate()).tool(lambda: 1 / 0, name="broken", tier=0)
    with pytest.raises(ZeroDivisionError):
        (session := gate.session()).call("broken")
    assert records(event="outcome", ok=False) and session.labels == {"untrusted"}


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ({"tier": 5}, "expected a tier"),
        ({"teir": 1}, 'did you mean "tier"'),
        ({"when": "arg.text == 1"}, '"arg" is not known'),
        ({"when": "args.text =="}, "not valid CEL"),
        ({"when": "(" * 500 + "true" + ")" * 500}, "too large"),
        ({"rate": "often"}, "not a rate"),
        ({"destinations": ["too"]}, "no argument 'too'; it takes text"),
    ],
)
def test_a_bad_declaration_names_its_cause(declaration, cause):
    with pytest.raises(PolicyError, match=cause):
        Gate().tool(echo, **declaration)
    with pytest.raises(PolicyError, match=cause):
        Gate(Policy.from_dict({"tools": {"echo": declaration}})).tool(echo)


def test_the_conditions_package_can_still_be_imported(program):
    script = "Gate().tool(lambda: 1, name='a', when='true'); import cel; print(cel.evaluate('1 + 1'))"
    assert program(script).communicate() == ("2\n", "")
