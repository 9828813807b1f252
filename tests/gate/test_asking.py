import asyncio
import threading

import pytest

from fumehood import Approval, Denied, Policy, PolicyError

pytestmark = [pytest.mark.once, pytest.mark.promise("GATE-2")]


def session_with(gate, tier, **options):
    gate.tool(lambda items=(): list(items), name="act", tier=tier, returns=[], **options)
    return gate.session("ada")


@pytest.mark.parametrize(("tier", "questions"), [(0, 0), (1, 0), (2, 2), (3, 4), (4, 4)])
def test_each_tier_asks_as_often_as_it_should(make_gate, person, tier, questions):
    session_with(gate := make_gate(person), tier)
    for session in (gate.session(), gate.session()):
        assert session.call("act") == session.call("act") == []
    assert len(person.asked) == questions


def test_a_refusal_is_not_remembered_as_an_approval(make_gate, person):
    session, person.answer = session_with(make_gate(person), 2), False
    with pytest.raises(Denied, match="refused"):
        session.call("act")
    assert session.check("act").effect == "ask"


def test_without_an_approver_a_question_is_a_denial(make_gate):
    with pytest.raises(Denied, match="no approver") as raised:
        session_with(make_gate(), 3).call("act")
    assert raised.value.decision.effect == "deny"


@pytest.mark.parametrize("answer", [False, None, "no", 1, Approval(False, "bo"), Approval("yes")])
def test_only_a_clear_yes_approves(make_gate, person, answer):
    session = session_with(make_gate(person), 3)
    assert session.call("act") == []
    person.answer = answer
    with pytest.raises(Denied):
        session.call("act")


@pytest.mark.parametrize("error", [OSError("gone"), SystemExit(0)])
def test_an_approver_that_fails_denies(make_gate, error):
    def approver(request):
        raise error

    with pytest.raises(Denied, match="approver failed"):
        session_with(make_gate(approver), 3).call("act")


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("call", [lambda s: s.call("act"), lambda s: asyncio.run(s.acall("act"))])
def test_silence_is_a_denial(make_gate, is_async, call):
    told = threading.Event()

    def slow(request):
        request.over.wait(20)
        told.set()
        return True

    async def aslow(request):
        try:
            await asyncio.sleep(20)
        finally:
            told.set()
        return True

    with pytest.raises(Denied, match="Nobody answered"):
        call(session_with(make_gate(aslow if is_async else slow, approvals={"timeout": 0.2}), 3))
    assert told.wait(20)


def test_an_async_approver_runs_on_the_callers_loop(make_gate):
    async def main():
        answer = asyncio.get_running_loop().create_future()
        asyncio.get_running_loop().call_later(0.01, answer.set_result, True)

        async def approver(request):
            return await answer

        return await session_with(make_gate(approver), 3).acall("act")

    assert asyncio.run(main()) == []


def test_what_runs_is_what_was_shown(make_gate):
    items, shown = ["one"], []

    def approver(request):
        shown.append(str(request))
        items.append("by the caller")
        request.arguments["items"].append("by the approver")
        return True

    assert session_with(make_gate(approver), 3).call("act", {"items": items}) == ["one"]
    assert 'items = ["one"]' in shown[0]


def test_a_request_is_shown_whole_and_inert(make_gate, person):
    hostile = "x" * 5000 + "\x1b[2K\r\u202e\u200b\x9b\nend"
    session_with(make_gate(person), 3).call("act", {"items": [hostile]})
    lines = str(person.asked[0]).split("\n")
    assert len(lines) == 3 and all(map(str.isprintable, lines))
    assert r"\u202e" in lines[1] and lines[1].endswith('end"]')


def test_overrides_reach_every_tier_but_the_last(make_gate):
    assert session_with(make_gate(approvals={"tiers": {3: "allow"}}), 3).call("act") == []
    assert session_with(make_gate(approvals={"tiers": {"0": "ask"}}), 0).check("act").effect == "ask"
    with pytest.raises(PolicyError, match="always needs a person"):
        Policy.from_dict({"approvals": {"tiers": {4: "allow"}}})


def test_a_second_person(make_gate, person, records):
    session = session_with(make_gate(person, approvals={"second_person": True}), 4)
    for person.answer in (True, Approval(True, "ada"), Approval(True, " Ada")):
        with pytest.raises(Denied, match="second_person"):
            session.call("act")
    person.answer = Approval(True, "bo")
    assert session.call("act") == []
    assert records(effect="ask") and records(effect="allow")[-1]["reason"].endswith("approved by bo")


def test_the_check_runs_again_after_the_wait(make_gate):
    owned = [True]
    gate = make_gate(lambda request: owned.pop())
    with pytest.raises(Denied, match=r"tools\.act\.check"):
        session_with(gate, 3, check=lambda *_: bool(owned)).call("act")


def test_request_approval_is_offered_once_declared_and_lifts_nothing(make_gate, person):
    assert "request_approval" not in make_gate(person).session().tools()
    session = session_with(make_gate(person, tools={"request_approval": {"tier": 0}}), 3)
    assert session.call("request_approval", {"action": "act"}) is True
    assert person.asked[0].arguments["action"] == "act"
    assert session.check("act").effect == "ask" and not session.labels
    person.answer = False
    assert session.call("request_approval", {"action": "act"}) is False
