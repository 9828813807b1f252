import threading
import time

import pytest
from parts import eventually
from stop.test_held import ASKING, INBOX, PINNED, reaches

from fumehood import Denied, Policy, Sandbox
from fumehood.egress.loans import Loans
from fumehood.egress.rules import Judge, Target
from fumehood.gate import grants, orders

pytestmark = pytest.mark.once
TERMS = ("--for", "10min", "--reason", "a trial")
ONLINE = PINNED | {"allow": ["listed.test"]}


@pytest.mark.native
def test_a_host_is_granted_to_a_running_sandbox_until_revoked(cli, make_gate, inside, server, records):
    gate = make_gate(network=ONLINE)
    box, other = inside(gate.session("ada")), inside(gate.session("bo"))
    assert not reaches(box, server)
    id = cli("grant", "network.allow", server.address, *TERMS, "--user", "ada", "--json")["id"]
    assert (reaches(box, server), reaches(other, server)) == (True, False)
    assert id in records(action="network.connect", effect="allow")[0]["reason"]
    assert id in cli("grant", "--list")
    cli("grant", "--revoke", id)
    assert box.run_code("try: peer.recv(1)\nexcept ConnectionResetError: print('reset')").stdout == "reset\n"
    assert not reaches(box, server)
    assert "no grant" in cli("grant", "--revoke", id, status=125)


@pytest.mark.native
def test_expiry_closes_connections_and_is_recorded_once(cli, make_gate, inside, server, records):
    gate = make_gate(network=PINNED)
    grant = gate.grant(f"network.allow: {server.address}", duration="1h", reason="a trial")
    boxes = [inside(gate.session(grants=[grant])) for _ in range(2)]
    assert [reaches(box, server) for box in (*boxes, inside(gate.session()))] == [True, True, False]
    soon = grants.replace(grant._lift, expires=time.time() + 0.3)
    orders.open_board().change(lambda old: grants.replace(old, grants=(soon,)))
    assert [box.run_code("peer.recv(1)").error.name for box in boxes] == ["ConnectionResetError"] * 2
    eventually(lambda: records(action="grant.expire"))
    assert cli("grant", "--list", "--json") == []
    assert len(records(action="grant.expire")) == 1


@pytest.mark.native
def test_the_rule_of_a_refusal_can_be_pasted(cli, make_gate, inside, server):
    network = PINNED | {"allow": [f"*.test:{server.port}"], "deny": ["raw.test"]}
    box = inside(session := make_gate(network=network, tools=INBOX).session())
    session.observe("inbox", "secret")
    for _ in ("network.deny", "flow.destinations"):
        cli("grant", box.run_code(f"dial({server.port})").denials[0].rule, *TERMS)
    assert reaches(box, server)


@pytest.mark.native
def test_a_grant_releases_a_held_connection(make_gate, inside, server):
    asked = threading.Event()
    session = make_gate(lambda request: asked.set() or not request.over.wait(20), network=ASKING).session()
    (box := inside(session)).run_code(f"peer = dial({server.port})")
    assert asked.wait(20)
    grants.issue(session._trail, f"network.allow: {server.address}", 60, "a trial")
    assert box.run_code("echoes(peer)").value


def test_a_sandbox_without_a_network_is_named_and_none_is_refused(cli, box):
    assert f"cannot get one; start again: {box.id}" in cli("grant", "network.allow: raw.test", *TERMS)
    with Sandbox(Policy.from_dict({"accept_unenforced": ["PRIV-3"]}), backend="landlock") as later:
        assert later.run("true").ok


def test_a_command_is_granted_as_words(cli, sandbox):
    box = sandbox(commands={"allow": ["true"], "deny": ["echo no"]})
    cli("grant", "commands.allow", "echo", *TERMS)
    assert box.run("echo yes").stdout == "yes\n"
    with pytest.raises(Denied) as refused:
        box.run("echo no")
    cli("grant", refused.value.decision.rule, *TERMS)
    assert box.run("echo no").stdout == "no\n"


def test_a_bare_tool_means_its_tier(cli, make_gate):
    session = make_gate(tools={"pay": {"tier": 3}}).session()
    assert session.check("pay", {"sum": 1}).effect == "ask"
    cli("grant", "tools.pay", *TERMS, "--when", "args.sum < 5")
    assert [session.check("pay", {"sum": sum}).effect for sum in (1, 9)] == ["allow", "ask"]


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("network.allow", "name the host"),
        ("files.deny .env", "cannot be lifted"),
        ("network.deny {x", "table"),
    ],
)
def test_a_bad_rule_is_explained(cli, rule, complaint):
    assert complaint in cli("grant", rule, *TERMS, status=125)


def judge_of(**network):
    return Judge(Policy.from_dict({"network": network}).network)


def loan(decision):
    key, _, entry = decision.rule.partition(": ")
    lent = {grants.network_rule(key, entry): "a grant"}
    return Loans(lent, {}, {}) if key == "network.allow" else Loans({}, lent, {})


@pytest.mark.parametrize(
    "network",
    [
        {"allow": ["a.test"], "deny": ["a.test:80,443"]},
        {"allow": ["a.test"], "deny": [{"host": "a.test", "methods": ["POST"]}]},
        {"allow": [{"host": "a.test", "rate": "1/hour"}]},
    ],
)
def test_each_kind_of_entry_is_lifted_and_comes_back(network):
    judge = judge_of(**network)

    def post():
        return judge.request(Target("a.test", 443), "POST", b"/")[0]

    post()
    judge.lend(loan(refusal := post()))
    assert (post().effect, post().reason) == ("allow", "a grant")
    judge.lend(Loans({}, {}, {}))
    assert post().rule == refusal.rule


def test_a_tunnel_or_an_address_that_only_a_grant_allowed_is_given_up():
    judge = judge_of(allow=[{"host": "a.test", "methods": ["GET"]}, "b.test", "c.test"])
    targets = [Target(host, 443) for host in ("a.test", "b.test", "c.test")]
    lent = {grants.network_rule("network.allow", entry): "" for entry in ("a.test", "10.0.0.5", "c.test")}
    judge.lend(Loans(lent, {}, {}))
    assert judge.address(targets[1], "10.0.0.5").effect == "allow"
    assert list(map(judge.lend(Loans({}, {}, {})), targets)) == [True, True, False]
