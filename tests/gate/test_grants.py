import pytest
from parts import eventually

from fumehood import PolicyError

pytestmark = pytest.mark.once
TOOLS = {"send": {"tier": 3, "when": "args.size < 100"}, "wipe": {"tier": 4}}


@pytest.fixture
def gate(make_gate):
    return make_gate(tools=TOOLS)


def effect(session, size=1):
    return session.check("send", {"size": size}).effect


def test_a_grant_lifts_one_rule_for_whoever_holds_it(gate, records):
    grant = gate.grant("tools.send.tier", duration="1h", reason="launch day")
    holder = gate.session(grants=[grant])
    assert [effect(holder), effect(holder, 100), effect(gate.session())] == ["allow", "deny", "ask"]
    assert grant.id in holder.authorize("send", {"size": 1}).reason
    grant.revoke()
    assert effect(holder) == "ask" and not grant.active
    assert records(action="grant.issue", reason="launch day") and records(action="grant.revoke")


def test_a_grant_expires(gate):
    grant = gate.grant("tools.send.tier", duration="1h", reason="r")
    brief = gate.session(grants=[grant.narrow(duration=0.05)])
    eventually(lambda: effect(brief) == "ask")
    assert effect(gate.session(grants=[grant])) == "allow"


def test_a_sub_agent_gets_only_what_it_is_handed_and_no_wider(gate):
    grant = gate.grant("tools.send.tier", duration="1h", reason="r", when="args.size < 50")
    parent, narrow = gate.session(grants=[grant]), grant.narrow(when="args.size < 10", duration="9h")
    child = parent.child(grants=[narrow.narrow(when="true")])
    assert narrow.expires == grant.expires
    assert [effect(child, 9), effect(child, 10), effect(parent, 10)] == ["allow", "ask", "allow"]
    assert effect(parent.child()) == "ask"
    with pytest.raises(ValueError, match="does not hold"):
        child.child(grants=[grant])
    grant.revoke()
    assert effect(child) == "ask"
    with pytest.raises(PolicyError, match="revoked"):
        narrow.narrow()


def test_a_grant_is_scoped_to_its_user(gate):
    grant = gate.grant("tools.send.tier", duration="1h", reason="r", user="ada")
    assert [effect(gate.session(user, grants=[grant])) for user in ("ada", "bo")] == ["allow", "ask"]


def test_no_grant_skips_the_person_at_the_top_tier(gate):
    grant = gate.grant("tools.wipe.tier", duration="1h", reason="r")
    assert gate.session(grants=[grant]).check("wipe").effect == "ask"


@pytest.mark.parametrize(
    ("rule", "options", "cause"),
    [
        ("stop", {}, "cannot be lifted"),
        ("tools.send.check", {}, "cannot be lifted"),
        ("tools.send.tier", {"duration": "none"}, "not a duration"),
        ("tools.send.tier", {"reason": " "}, "needs a reason"),
        ("network.allow: https://a.example/", {}, "is a URL"),
    ],
)
def test_a_bad_grant_names_its_cause(gate, rule, options, cause):
    with pytest.raises(PolicyError, match=cause):
        gate.grant(rule, **{"duration": 60, "reason": "r"} | options)


def test_damaged_orders_stop_everything(gate, state):
    assert effect(gate.session()) == "ask"
    (state / "orders.json").write_text("{")
    assert gate.session().check("send", {"size": 1}).rule == "stop"
